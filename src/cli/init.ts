import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { validate } from "../blueprint/validate.ts";
import { formatJsonSchema } from "../spec/docs/json-schema.ts";
import { buildStarterInput, formatStarterFile, SCHEMA_FILE, type StarterAnswers } from "../spec/docs/starter.ts";
import { formatProblem, InvalidSpecError, type Problem } from "../spec/index.ts";
import { getErrorMessage, UsageError } from "../util/errors.ts";
import { type JsonOptions, splitLists, type YesOptions } from "./options.ts";
import { print, printNote, printResult } from "./output.ts";
import { askQuestion, hasTerminal } from "./prompt.ts";

export interface InitOptions extends JsonOptions, YesOptions {
  file: string;
  name?: string;
  controlPlane?: string[];
  worker?: string[];
  sshUser?: string;
  sshKey?: string;
  kubernetes?: string;
  podCidr?: string[];
  serviceCidr?: string[];
}

/** Reserved for documentation, so an unedited file points at no real host. */
const PLACEHOLDER_ADDRESS = "192.0.2.11";

export async function runInit(options: InitOptions): Promise<void> {
  const { file } = options;
  if (file !== "-" && existsSync(file)) {
    throw new UsageError(`${file} already exists`, { fix: "Move it away, or name another file with -f." });
  }
  const initialAnswers: StarterAnswers = {
    ...options,
    name: options.name ?? "my-cluster",
    controlPlanes: splitLists(options.controlPlane ?? [PLACEHOLDER_ADDRESS]),
    workers: splitLists(options.worker ?? []),
    podCidrs: options.podCidr && splitLists(options.podCidr),
    serviceCidrs: options.serviceCidr && splitLists(options.serviceCidr),
  };
  const isInteractive = hasTerminal() && !options.yes && !options.controlPlane;
  const answers = isInteractive ? await promptForAnswers(initialAnswers, options) : initialAnswers;
  const { spec, problems } = validate(buildStarterInput(answers));
  if (!spec) throw new InvalidSpecError(problems.map(withFlagNames));
  for (const warning of problems) printNote(formatProblem(warning));
  if (!isInteractive && !options.controlPlane)
    printNote(`No --control-plane was given: replace the placeholder ${PLACEHOLDER_ADDRESS}.`);
  const content = formatStarterFile(answers, spec, file !== "-");
  if (file === "-") return options.json ? printResult(options, { content }, String) : print(content);
  await createFile(file, content);
  const schema = await ensureSchemaFile(join(dirname(file), SCHEMA_FILE));
  printResult(options, { file, schema }, () => `Wrote ${file}. Editors complete it from ${schema}. Next: hawser plan`);
}

/** Names flags instead of fields in `fix`, since no file exists yet. */
function withFlagNames(problem: Problem): Problem {
  return { ...problem, fix: problem.fix?.replace(/network\.(pod|service)Cidrs/g, "--$1-cidr") };
}

async function createFile(file: string, content: string): Promise<void> {
  await writeFile(file, content, { flag: "wx" }).catch((error: unknown) => {
    throw new UsageError(`Cannot write ${file}: ${getErrorMessage(error)}`, {
      fix: "Name a new file in a writable directory.",
    });
  });
}

async function ensureSchemaFile(file: string): Promise<string> {
  if (!existsSync(file)) await createFile(file, formatJsonSchema());
  else if ((await readFile(file, "utf8")) !== formatJsonSchema()) {
    printNote(`Kept ${file}, which is not this version's schema. To renew it: hawser schema > ${file}`);
  }
  return file;
}

/** Prompts for each value that no flag set, and again after an invalid answer. */
async function promptForAnswers(initialAnswers: StarterAnswers, options: InitOptions): Promise<StarterAnswers> {
  let answers = initialAnswers;
  const listErrors = (candidate: StarterAnswers, field: string): Problem[] =>
    validate(buildStarterInput(candidate)).problems.filter(
      ({ severity, path }) => severity === "error" && path.startsWith(field),
    );
  const promptForField = async (
    field: string,
    question: string,
    parseAnswer: (text: string) => Partial<StarterAnswers>,
  ): Promise<void> => {
    const existingErrors = new Set(listErrors(answers, field).map(formatProblem));
    for (;;) {
      const candidate = { ...answers, ...parseAnswer(await askQuestion(`${question}: `)) };
      const failures = listErrors(candidate, field)
        .map(formatProblem)
        .filter((text) => !existingErrors.has(text));
      if (failures.length === 0) {
        answers = candidate;
        return;
      }
      printNote(failures.join("\n"));
    }
  };
  if (!options.name)
    await promptForField("name", `Cluster name [${initialAnswers.name}]`, (text) => ({
      name: text || initialAnswers.name,
    }));
  await promptForField("nodes", "Addresses of the control planes, one or three", (text) => ({
    controlPlanes: splitLists([text]),
  }));
  if (!options.worker)
    await promptForField("nodes", "Addresses of the workers, if any", (text) => ({ workers: splitLists([text]) }));
  if (!options.sshUser)
    await promptForField("ssh", "SSH user [from ~/.ssh/config]", (text) => ({ sshUser: text || undefined }));
  for (const [key, label] of [
    ["podCidrs", "Pod range"],
    ["serviceCidrs", "Service range"],
  ] as const) {
    // The default ranges are used unless they contain a host address.
    for (
      let conflicts = listErrors(answers, `network.${key}`);
      conflicts.length > 0;
      conflicts = listErrors(answers, `network.${key}`)
    ) {
      printNote(conflicts.map(formatProblem).join("\n"));
      answers = { ...answers, [key]: splitLists([await askQuestion(`${label}: `)]) };
    }
  }
  return answers;
}
