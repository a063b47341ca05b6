import type * as z from "zod";
import { getFieldNotes, type Notes } from "./field.ts";
import type { Path } from "./problem.ts";

type Structure =
  | { kind: "object"; fields: Map<string, Shape> }
  | { kind: "record"; values: Shape }
  | { kind: "list"; item: Shape }
  | { kind: "union"; options: Shape[] }
  | { kind: "choice"; choices: unknown[] }
  | { kind: "number"; integer: boolean; min: number | undefined; max: number | undefined }
  | { kind: "text" | "boolean" | "any" };

/** A schema as plain data, describing its input side. Parsing, `explain` and the JSON Schema all traverse this. */
export type Shape = Structure & Notes & { required: boolean; default?: unknown; schema: z.core.$ZodType };

const shapes = new WeakMap<z.core.$ZodType, Shape>();

export function getShape(schema: z.core.$ZodType): Shape {
  const shape = shapes.get(schema) ?? { required: true, ...unwrapSchema(schema), ...getFieldNotes(schema), schema };
  shapes.set(schema, shape);
  return shape;
}

function unwrapSchema(schema: z.core.$ZodType): Structure & { required?: boolean; default?: unknown } {
  const def = (schema as z.core.$ZodTypes)._zod.def;
  switch (def.type) {
    case "optional":
      return { ...getShape(def.innerType), required: false };
    case "default":
    case "prefault":
      return { ...getShape(def.innerType), required: false, default: def.defaultValue };
    case "pipe":
      return getShape(def.in);
    case "object":
      return { kind: "object", fields: new Map(Object.entries(def.shape).map(([key, item]) => [key, getShape(item)])) };
    case "record":
      return { kind: "record", values: getShape(def.valueType) };
    case "array":
      return { kind: "list", item: getShape(def.element) };
    case "union":
      return { kind: "union", options: def.options.map(getShape) };
    case "enum":
      return { kind: "choice", choices: Object.values(def.entries) };
    case "literal":
      return { kind: "choice", choices: def.values };
    case "number": {
      const { isInt, minValue, maxValue } = schema as z.ZodNumber;
      const toBound = (value: number | null): number | undefined =>
        value !== null && Math.abs(value) < Number.MAX_SAFE_INTEGER ? value : undefined;
      return { kind: "number", integer: isInt, min: toBound(minValue), max: toBound(maxValue) };
    }
    case "string":
      return { kind: "text" };
    case "boolean":
      return { kind: "boolean" };
    case "unknown":
      return { kind: "any" };
    default:
      throw new Error(`cluster.yaml cannot use a schema of type ${def.type}`);
  }
}

/** The named fields below a shape, looking through lists and unions. */
export function getFields(shape: Shape): Map<string, Shape> {
  if (shape.kind === "list") return getFields(shape.item);
  if (shape.kind === "union") return new Map(shape.options.flatMap((option) => [...getFields(option)]));
  return shape.kind === "object" ? shape.fields : new Map();
}

/** The shape at each segment of a path, as far as the schema defines it. */
export function listShapesOnPath(shape: Shape, [key, ...rest]: Path): Shape[] {
  const next = key === undefined ? undefined : getChildShape(shape, key);
  return next ? [next, ...listShapesOnPath(next, rest)] : [];
}

function getChildShape(shape: Shape, key: string | number): Shape | undefined {
  if (shape.kind === "union") return shape.options.map((option) => getChildShape(option, key)).find(Boolean);
  if (shape.kind === "record") return shape.values;
  if (typeof key === "number") return shape.kind === "list" ? shape.item : undefined;
  return shape.kind === "object" ? shape.fields.get(key) : undefined;
}

export function getTypeName(shape: Shape): string {
  if (shape.typeName) return shape.typeName;
  switch (shape.kind) {
    case "object":
      return "mapping";
    case "record":
      return shape.values.kind === "any" ? "free-form mapping" : `mapping of ${getTypeName(shape.values)}`;
    case "list":
      return `list of ${getTypeName(shape.item)}`;
    case "union":
      return shape.options.map(getTypeName).join(" | ");
    case "choice":
      return shape.choices.join(" | ");
    case "number": {
      const from = shape.min === undefined ? "" : ` from ${shape.min}`;
      return `${shape.integer ? "integer" : "number"}${from}${shape.max === undefined ? "" : ` to ${shape.max}`}`;
    }
    case "boolean":
      return "true | false";
    default:
      return shape.kind;
  }
}
