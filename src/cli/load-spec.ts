import type { Spec } from "../spec/index.ts";
import { formatProblem, InvalidSpecError } from "../spec/problem.ts";
import { logDebug } from "../util/debug.ts";
import { registerSpecSecrets } from "./logging.ts";
import type { FileOptions } from "./options.ts";
import { printNote } from "./output.ts";

/** Loads the file that `-f` names and prints its warnings. Throws `InvalidSpecError`. */
export async function loadSpecFromOptions(options: FileOptions): Promise<Spec> {
  const { validateFile } = await import("../operations/load-spec.ts");
  const { spec, problems } = await validateFile(options.file);
  if (!spec) throw new InvalidSpecError(problems);
  await registerSpecSecrets(spec);
  logDebug(`loaded the cluster ${spec.name} from ${options.file}: ${spec.nodes.length} nodes`);
  for (const warning of problems) printNote(formatProblem(warning));
  return spec;
}
