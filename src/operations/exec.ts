import pLimit from "p-limit";
import type { CapturedOutput } from "../agent/capture.ts";
import { withRun } from "../execute/run.ts";
import { isWindows, type NodeSpec, type Role, type Spec } from "../spec/index.ts";
import { quoteValue } from "../spec/problem.ts";
import { findClosestName } from "../spec/suggest.ts";
import { logDebug } from "../util/debug.ts";
import { type ErrorDetail, getErrorMessage, listErrorDetails, UsageError, withErrorContext } from "../util/errors.ts";
import type { RunOptions } from "../util/events.ts";

const DEFAULT_TIMEOUT_SECONDS = 300;
const MAX_TIMEOUT_SECONDS = 86_400;
const MAX_OUTPUT_BYTES = 4 * 2 ** 20;

export interface ExecOptions extends RunOptions {
  /** By default, every Linux node. With `role` too, a node must match both. */
  nodes?: string[];
  role?: Role;
  /** For each node. Defaults to 300. */
  timeoutSeconds?: number;
  /** How many nodes run the command at a time. By default, all. */
  concurrency?: number;
  /** Called as each node finishes. */
  onResult?: (result: NodeOutput) => void;
}

export interface NodeOutput extends CapturedOutput {
  node: string;
}

export interface ExecResult {
  /** True if the command exited with 0 on every node. */
  ok: boolean;
  /** In the order of the spec. */
  results: NodeOutput[];
  errors: ErrorDetail[];
}

/**
 * Runs `command` as root, without a shell. It takes no cluster lock, so it works while another run is stuck.
 *
 * @example
 * const { results } = await exec(spec, ["uptime"], { role: "worker" });
 */
export async function exec(spec: Spec, command: string[], options: ExecOptions = {}): Promise<ExecResult> {
  const nodes = selectNodes(spec, options);
  const { timeoutSeconds = DEFAULT_TIMEOUT_SECONDS, concurrency = nodes.length } = options;
  if (!Array.isArray(command) || !command[0])
    throw new UsageError("There is no command to run.", { fix: "Specify an executable and its arguments." });
  if (!(timeoutSeconds > 0 && timeoutSeconds <= MAX_TIMEOUT_SECONDS))
    throw new UsageError(`The timeout ${timeoutSeconds} is out of range.`, {
      fix: `Specify up to ${MAX_TIMEOUT_SECONDS} seconds.`,
    });
  if (!Number.isInteger(concurrency) || concurrency < 1)
    throw new UsageError(`The concurrency ${concurrency} is invalid.`, { fix: "Specify a positive integer." });

  return withRun(spec, options, async ({ connections, signal }) => {
    const runOnNode = async (node: NodeSpec): Promise<[NodeOutput, ErrorDetail[]]> => {
      try {
        const host = await connections.connect(node);
        const output = await host.call("captureCommand", { command, timeoutSeconds, maxBytes: MAX_OUTPUT_BYTES });
        return [{ node: node.name, ...output }, listCommandErrors(node.name, command, output)];
      } catch (error) {
        signal.throwIfAborted();
        const output = { exitCode: null, stdout: "", stderr: "", isTruncated: false, error: getErrorMessage(error) };
        return [{ node: node.name, ...output }, listErrorDetails(withErrorContext(node.name, error))];
      }
    };
    const outcomes = await pLimit(concurrency).map(nodes, async (node) => {
      const [result, errors] = await runOnNode(node);
      logDebug(`${node.name}: ${result.error ?? `exit code ${result.exitCode}`}`);
      options.onResult?.(result);
      return { result, errors };
    });
    const errors = outcomes.flatMap(({ errors }) => errors);
    return { ok: errors.length === 0, results: outcomes.map(({ result }) => result), errors };
  });
}

function listCommandErrors(node: string, [executable = ""]: string[], output: CapturedOutput): ErrorDetail[] {
  if (output.exitCode === 0) return [];
  const needsShell = output.error?.endsWith("not found") && /[\s|;&<>]/.test(executable);
  const fix = needsShell ? "No shell runs the command. For one, use: hawser exec -- sh -c 'SCRIPT'" : undefined;
  return [{ code: "command-failed", message: `${node}: ${output.error ?? `exit code ${output.exitCode}`}`, fix }];
}

function selectNodes({ nodes }: Spec, { nodes: names, role }: ExecOptions): NodeSpec[] {
  const linuxNodes = nodes.filter((node) => !isWindows(node));
  const linuxNames = linuxNodes.map(({ name }) => name);
  for (const name of names?.filter((name) => !linuxNames.includes(name)) ?? []) {
    const suggestion = findClosestName(name, linuxNames);
    throw new UsageError(`The cluster file has no Linux node ${quoteValue(name)}.`, {
      fix: suggestion ? `Did you mean ${suggestion}?` : "`hawser status` lists the nodes.",
    });
  }
  const selected = linuxNodes.filter(
    ({ name, roles }) => (names?.includes(name) ?? true) && (!role || roles.includes(role)),
  );
  if (selected.length > 0) return selected;
  throw new UsageError("No Linux node matches.", { fix: "Check --nodes and --role: a node must match both." });
}
