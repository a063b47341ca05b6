import {
  requireValidSpec,
  toUnreadableValidation,
  type Validation,
  validate,
  validateMerged,
} from "../blueprint/validate.ts";
import type { Spec } from "../spec/index.ts";
import { readText } from "../spec/load.ts";
import { UnreadableError } from "../spec/read/tree.ts";

/**
 * Reads and validates a file, or standard input for `-`. Later `paths` are merged into earlier ones.
 * A file that cannot be read is reported as a problem.
 */
export async function validateFile(paths: string | string[]): Promise<Validation> {
  const inputs: { text: string; file: string }[] = [];
  for (const path of [paths].flat()) {
    const file = path === "-" ? "<stdin>" : path;
    try {
      inputs.push({ file, text: await readText(path, "Name it with -f FILE, or write one with `hawser init`.") });
    } catch (error) {
      if (error instanceof UnreadableError) return toUnreadableValidation(error, file);
      throw error;
    }
  }
  const [first, second] = inputs;
  return second ? validateMerged(inputs) : validate(first?.text ?? "", { file: first?.file });
}

/** Throws `InvalidSpecError`. */
export async function loadSpec(paths: string | string[]): Promise<Spec> {
  return requireValidSpec(await validateFile(paths));
}
