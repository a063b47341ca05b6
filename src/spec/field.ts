import * as z from "zod";
import { UsageError } from "../util/errors.ts";
import { LIMITS } from "./limits.ts";
import { rejectValue } from "./problem.ts";

export interface FieldDocs {
  description: string;
  example: unknown;
  /** Describes a default that is computed from other fields or on the host. */
  derived?: string;
}

export interface Notes extends Partial<FieldDocs> {
  /** The display name of the type, where "text" is too vague. */
  typeName?: string;
  /** A file on the operator's machine, which is made absolute. */
  localPath?: boolean;
  /** The value must never appear in a message. */
  secret?: boolean;
}

const notes = new WeakMap<z.core.$ZodType, Notes>();

export function getFieldNotes(schema: z.core.$ZodType): Notes {
  return notes.get(schema) ?? {};
}

export function annotate<T extends z.ZodType>(schema: T, addedNotes: Notes): T {
  // Fields share schemas, so a schema that already has notes is cloned.
  const target = notes.has(schema) ? schema.clone() : schema;
  notes.set(target, { ...getFieldNotes(schema), ...addedNotes });
  return target;
}

/** Every key of cluster.yaml is declared with this. `docs` is used by `explain`, the JSON Schema and the reference. */
export function field<T extends z.ZodType>(schema: T, docs: FieldDocs): T {
  return annotate(schema, docs);
}

/** Shared, since building schemas is a significant part of startup time. */
const stringSchema = z.string();

/** Text with a syntax of its own. `parse` returns the normal form, or calls `rejectValue`. */
export function parsed<T>(typeName: string, parse: (text: string) => T): z.ZodType<T, string> {
  const schema = stringSchema.transform((text, context) => {
    try {
      if (text.length > LIMITS.text)
        rejectValue(`the value is over ${LIMITS.text} characters long`, "Look for a missing quote.");
      return parse(text);
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      context.issues.push({ code: "custom", input: text, message: error.message, params: { fix: error.fix } });
      return z.NEVER;
    }
  });
  return annotate(schema, { typeName });
}
