import { UsageError } from "../../util/errors.ts";
import { quoteValue } from "../problem.ts";
import { findClosestName } from "../suggest.ts";
import { type FieldInfo, listAllFields } from "./catalog.ts";

/** `nodes[2].SSH`, `nodes.2.ssh` and `.nodes.ssh` are one field, so a path can be pasted from any message. */
function normalizePath(path: string): string {
  return path
    .replace(/\[[^\]]*\]|\.\d+(?=\.|$)/g, "")
    .replace(/^\.|\.$/g, "")
    .toLowerCase();
}

export function explainField(path: string): FieldInfo {
  const fields = listAllFields();
  const key = normalizePath(path);
  const nearest = fields.findLast((field) => `${key}.`.startsWith(`${normalizePath(field.path)}.`));
  // The keys of labels and overrides are user-defined.
  if (nearest && (normalizePath(nearest.path) === key || /^(free-form mapping|mapping of)/.test(nearest.type)))
    return nearest;
  const word = key.slice(nearest ? normalizePath(nearest.path).length + 1 : 0).split(".")[0] ?? "";
  const siblings = nearest?.fields ?? formatSections().map((section) => section.path);
  const sibling = findClosestName(word, siblings);
  const suggestions = sibling
    ? [[nearest?.path, sibling].filter(Boolean).join(".")]
    : fields.map((field) => field.path).filter((other) => normalizePath(other).endsWith(`.${key}`));
  const listing =
    siblings.length > 0 ? `The fields there are ${siblings.join(", ")}.` : `${nearest?.path} has no fields.`;
  throw new UsageError(`cluster.yaml has no field ${quoteValue(path)}`, {
    fix: suggestions.length > 0 ? `Did you mean ${suggestions.join(" or ")}?` : listing,
  });
}

/** The top-level fields. */
export function formatSections(): FieldInfo[] {
  return listAllFields().filter(({ path }) => !path.includes("."));
}

export function formatField(field: FieldInfo): string {
  const defaultText = field.required ? "none; the field is required" : (field.default ?? "not set");
  const children = listAllFields().filter(
    ({ path }) => normalizePath(path.replace(/\.[^.]+$|^[^.]+$/, "")) === normalizePath(field.path),
  );
  return [
    `${field.path}\n${field.description}\n`,
    `Type:    ${field.type}`,
    ...(field.type === "mapping" && !field.default ? [] : [`Default: ${defaultText}`]),
    `Example:\n${field.yaml.trimEnd().replace(/^/gm, "  ")}`,
    ...(children.length > 0 ? [`\nFields:\n${formatList(children)}`] : []),
  ].join("\n");
}

export function formatList(fields: FieldInfo[]): string {
  const getFieldName = ({ path }: FieldInfo): string => path.split(".").at(-1) ?? "";
  const width = Math.max(...fields.map((field) => getFieldName(field).length));
  return fields.map((field) => `  ${getFieldName(field).padEnd(width)}  ${field.description}`).join("\n");
}
