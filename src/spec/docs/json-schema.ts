import { BOOLEAN_WORDS } from "../read/coerce.ts";
import { clusterSchema } from "../schema.ts";
import { getShape, type Shape } from "../shape.ts";

type JsonSchema = Record<string, unknown>;

/** JSON Schema has no flag for letter case. */
function buildCaseInsensitiveSchema(words: string[]): JsonSchema {
  const toCharPattern = (char: string): string =>
    /[a-z]/i.test(char) ? `[${char.toLowerCase()}${char.toUpperCase()}]` : char.replace(/[$()*+.?[\\\]^{|}]/, "\\$&");
  return { type: "string", pattern: `^(${words.map((word) => [...word].map(toCharPattern).join("")).join("|")})$` };
}

/** Mirrors `coerceTree`: every spelling that it accepts is valid here, so that editors flag no valid file. */
function listSchemaVariants(shape: Shape): JsonSchema[] {
  switch (shape.kind) {
    case "object": {
      const fields = [...shape.fields];
      const required = fields.filter(([, field]) => field.required).map(([key]) => key);
      const properties = Object.fromEntries(fields.map(([key, field]) => [key, buildFieldSchema(field)]));
      return [
        { type: "object", properties, ...(required.length > 0 ? { required } : {}), additionalProperties: false },
      ];
    }
    case "record": {
      const values =
        shape.values.kind === "any" ? true : combineVariants([...listSchemaVariants(shape.values), { type: "null" }]);
      return [{ type: "object", additionalProperties: values }];
    }
    case "list":
      return [
        { type: "array", items: combineVariants(listSchemaVariants(shape.item)) },
        ...listSchemaVariants(shape.item),
      ];
    case "union":
      return shape.options.flatMap(listSchemaVariants);
    case "choice": {
      const words = shape.choices.map(String);
      const booleans = words.flatMap((word) => (word === "true" || word === "false" ? BOOLEAN_WORDS[word] : []));
      // YAML 1.1 tools read `off` as false.
      const booleanVariants = words.some((word) => BOOLEAN_WORDS.false.includes(word)) ? [{ const: false }] : [];
      return [
        { enum: shape.choices },
        buildCaseInsensitiveSchema([...new Set([...words, ...booleans])]),
        ...booleanVariants,
      ];
    }
    case "number":
      return [
        { type: shape.integer ? "integer" : "number", minimum: shape.min, maximum: shape.max },
        { type: "string", pattern: "^-?[0-9]+$" },
      ];
    case "boolean":
      return [{ type: "boolean" }, buildCaseInsensitiveSchema([...BOOLEAN_WORDS.true, ...BOOLEAN_WORDS.false])];
    case "text":
      return [{ type: "string" }, { type: "number" }, { type: "boolean" }];
    case "any":
      return [{}];
  }
}

/** Variants that have only a `type` are merged into one list of types. */
function combineVariants(variants: JsonSchema[]): JsonSchema {
  const isTypeOnly = (variant: JsonSchema): boolean => "type" in variant && Object.keys(variant).length === 1;
  const types = [...new Set(variants.filter(isTypeOnly).map(({ type }) => type))];
  const [first, ...others] = variants.filter((variant) => !isTypeOnly(variant));
  if (!first) return { type: types };
  if (others.length === 0 && (first.type === "object" || first.type === "array")) {
    return { ...first, type: types.length > 0 ? [first.type, ...types] : first.type };
  }
  return { anyOf: [first, ...others, ...(types.length > 0 ? [{ type: types }] : [])] };
}

function buildFieldSchema(shape: Shape): JsonSchema {
  return {
    description: shape.derived ? `${shape.description} Default: ${shape.derived}.` : shape.description,
    default: shape.kind === "object" ? undefined : shape.default,
    examples: [shape.example],
    ...combineVariants([...listSchemaVariants(shape), ...(shape.required ? [] : [{ type: "null" }])]),
  };
}

/** The content of schema.json. Draft 7, which editors support best. */
export function formatJsonSchema(): string {
  const schema = {
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "Hawser cluster.yaml",
    ...listSchemaVariants(getShape(clusterSchema))[0],
    patternProperties: { "^(x-|\\$schema$)": { description: "Ignored; a place for YAML anchors." } },
  };
  return `${JSON.stringify(schema, null, 2)}\n`;
}
