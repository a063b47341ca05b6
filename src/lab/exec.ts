import { execa, type Options, type ResultPromise } from "execa";
import { openBundle, readBlob } from "../artifacts/bundle.ts";
import { HawserError } from "../util/errors.ts";
import { getHostByName, type Lab } from "./layout.ts";
import { getRuncRoot, isRunning } from "./power.ts";

/** What a caller may set of execa's options. Output is always text. */
export type ExecOptions = Pick<Options, "input" | "reject" | "timeout" | "cancelSignal">;
export type Execution = ResultPromise<ExecOptions>;

/** runc's arguments for running `command` as root on a host. */
function buildExecArguments(lab: Lab, host: string, command: readonly string[], isTerminal = false): string[] {
  const tty = isTerminal ? ["--tty", "--env", `TERM=${process.env.TERM ?? "xterm"}`] : [];
  return [...getRuncRoot(lab), "exec", ...tty, getHostByName(lab, host).name, ...command];
}

/** Runs a command as root on a host, without SSH or the network. */
export function execOnHost(lab: Lab, host: string, command: readonly string[], options: ExecOptions = {}): Execution {
  return execa("runc", buildExecArguments(lab, host, command), { ...getDefaultInput(options), ...options });
}

/** Runs a command on a host with this process's input and output, and returns its exit code. */
export async function attachToHost(lab: Lab, host: string, command: readonly string[]): Promise<number> {
  if (!(await isRunning(lab, host))) {
    throw new HawserError(`${host} is off.`, { fix: `Boot it with \`hawser lab start ${host}\`.` });
  }
  const isTerminal = process.stdin.isTTY && process.stdout.isTTY;
  const result = await execa("runc", buildExecArguments(lab, host, command, isTerminal), {
    stdio: "inherit",
    reject: false,
  });
  return result.exitCode ?? 1;
}

/** Runs one of this machine's executables at the gateway's addresses. It ends with the lab at the latest. */
export function execInGateway(lab: Lab, command: readonly string[], options: ExecOptions = {}): Execution {
  return execa("nsenter", [`--net=${lab.gatewayNamespace}`, "--", ...command], {
    ...getDefaultInput(options),
    ...options,
  });
}

function getDefaultInput(options: ExecOptions): ExecOptions {
  return options.input === undefined ? { input: "" } : {};
}

/** Imports an image of the lab's bundle on hosts that run containerd: by default, on those in cluster.yaml. */
export async function importImage(
  lab: Lab,
  reference: string,
  hosts?: readonly string[],
  exec: typeof execOnHost = execOnHost,
): Promise<void> {
  const bundle = await openBundle(lab.bundle);
  const image = bundle.images.find((candidate) => candidate.reference === reference);
  if (!image) throw new HawserError(`The bundle ${bundle.path} has no image ${reference}.`);
  const names = hosts ?? lab.hosts.filter((host) => host.role !== "extra").map((host) => host.name);
  const command = ["ctr", "--namespace", "k8s.io", "images", "import", "-"];
  await Promise.all(names.map((name) => exec(lab, name, command, { input: readBlob(bundle, image) })));
}
