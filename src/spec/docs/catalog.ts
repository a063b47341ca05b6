import { stringify } from "yaml";
import { clusterSchema } from "../schema.ts";
import { getFields, getShape, getTypeName, type Shape } from "../shape.ts";

/** One field as the reference describes it. */
export interface FieldInfo {
  /** Such as `nodes[].ssh.port`; empty for the file itself. */
  path: string;
  type: string;
  required: boolean;
  /** In words or as a YAML value. */
  default?: string;
  description: string;
  example: unknown;
  /** The field and its example at their path in cluster.yaml. */
  yaml: string;
  fields: string[];
}

interface PathSegment {
  key: string;
  shape: Shape;
}

let catalog: FieldInfo[] | undefined;

/** Every field, parents before their children. */
export function listAllFields(): FieldInfo[] {
  const collectFields = (shape: Shape, segments: PathSegment[]): FieldInfo[] =>
    [...getFields(shape)].flatMap(([key, field]) => {
      const childSegments = [...segments, { key, shape: field }];
      return [describeField(field, childSegments), ...collectFields(field, childSegments)];
    });
  catalog ??= collectFields(getShape(clusterSchema), []);
  return catalog;
}

function describeField(shape: Shape, segments: PathSegment[]): FieldInfo {
  const parents = segments.slice(0, -1).map(({ key, shape }) => (shape.kind === "list" ? `${key}[]` : key));
  const defaultText = shape.derived ?? (shape.kind === "object" ? undefined : formatInline(shape.default));
  return {
    path: [...parents, segments.at(-1)?.key].join("."),
    type: getTypeName(shape),
    required: shape.required,
    ...(defaultText === undefined ? {} : { default: defaultText }),
    description: shape.description ?? "",
    example: shape.example,
    yaml: stringify(buildNestedExample(segments), { lineWidth: 0, version: "1.1", directives: false }),
    fields: [...getFields(shape).keys()],
  };
}

/** Wraps the last segment's example in its parents, each with the other fields that it requires. */
function buildNestedExample(segments: PathSegment[], parent?: Shape): unknown {
  const [segment, ...rest] = segments;
  if (!segment) return undefined;
  const inner = rest.length > 0 ? buildNestedExample(rest, segment.shape) : undefined;
  const value = inner === undefined ? segment.shape.example : segment.shape.kind === "list" ? [inner] : inner;
  const required = [...(parent && !parent.secret ? getFields(parent) : [])].filter(([, field]) => field.required);
  return { ...Object.fromEntries(required.map(([key, field]) => [key, field.example])), [segment.key]: value };
}

/** A value as one line of YAML. */
export function formatInline(value: unknown): string | undefined {
  return stringify(value, { collectionStyle: "flow", flowCollectionPadding: false, lineWidth: 0 })?.trim();
}
