import { once } from "node:events";
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import { getErrorMessage, HawserError, withErrorContext } from "../util/errors.ts";
import { waitFor } from "../util/wait.ts";
import { buildContainerConfig } from "./container.ts";
import { createDisk, getDiskPath } from "./disk.ts";
import { getHostByName, type Lab, type LabHost, type LabPaths } from "./layout.ts";
import { attachHostLink, detachHostLink, hasNetwork } from "./network.ts";
import { awaitAllSettled, killProcess, removeTree, runCommand } from "./system.ts";

// This runs in a mount namespace of its own, so the root is mounted only inside the host and goes when it does.
// `volatile` avoids a sync of this machine's whole disk at that moment.
const CREATE_SCRIPT = `
mount -t overlay overlay -o "volatile,lowerdir=$1,upperdir=upper,workdir=work" root
shift
exec runc "$@" </dev/null >console.log 2>&1
`;

export function getRuncRoot(paths: LabPaths): string[] {
  return ["--root", join(paths.runtime, "runc")];
}

export async function isRunning(lab: Lab, name: string): Promise<boolean> {
  const state = await runCommand("runc", [...getRuncRoot(lab), "state", getHostByName(lab, name).name]).catch(
    () => "{}",
  );
  return JSON.parse(state).status === "running";
}

/** Boots a host, unless it is running, and waits for its sshd. */
export async function startHost(lab: Lab, name: string): Promise<void> {
  const host = getHostByName(lab, name);
  if (!hasNetwork(lab))
    throw new HawserError("The lab's network does not exist.", { fix: "Run `hawser lab up` again." });
  try {
    if (!(await isRunning(lab, name))) await bootHost(lab, host);
    await waitFor("sshd", { timeoutSeconds: 90 }, () => readSshBanner(host.ipv4));
  } catch (error) {
    const console = await readFile(join(getDiskPath(lab, host), "console.log"), "utf8").catch(() => "");
    throw withErrorContext(
      `${name} did not boot`,
      new Error(`${getErrorMessage(error)}\n${console}`.trim(), { cause: error }),
    );
  }
}

/** Cuts a host's power: no process gets to shut down. Its disk stays. */
export async function stopHost(lab: Lab, name: string): Promise<void> {
  const host = getHostByName(lab, name);
  // Detach the link first, so that peers see timeouts, not TCP resets from killed processes.
  if (hasNetwork(lab)) await detachHostLink(lab, host);
  await powerOff(lab, name);
}

/** Replaces a host's disk and host key, as a reinstall does. The lab's known_hosts keeps the old key. */
export async function rebuildHost(lab: Lab, name: string): Promise<void> {
  const host = getHostByName(lab, name);
  await stopHost(lab, name);
  await removeTree(getDiskPath(lab, host));
  await createDisk(lab, host, (await readFile(`${lab.sshKey}.pub`, "utf8")).trim());
  await startHost(lab, name);
}

/** Kills host `name`, or all hosts. Uses cgroups, which exist regardless of what runc recorded before a crash. */
export async function powerOff(paths: LabPaths, name?: string): Promise<void> {
  const pattern = getCgroupName(paths, name ?? "*");
  await waitFor("the lab's processes to end", { timeoutSeconds: 30 }, async () => {
    const search = ["/sys/fs/cgroup", "-ignore_readdir_race", "-type", "d"];
    const found = await runCommand("find", [
      ...search,
      "-name",
      pattern,
      "-print",
      "-prune",
      "-o",
      "-name",
      "hawser-*.*",
      "-prune",
    ]);
    const cgroups = found.split("\n").filter(Boolean);
    if (cgroups.length === 0) return;
    await awaitAllSettled(cgroups.map(killCgroupProcesses));
    await runCommand("find", [...cgroups, "-ignore_readdir_race", "-type", "d", "-delete"]);
  });
  await rm(join(paths.runtime, "runc", name ?? ""), { recursive: true, force: true });
}

function getCgroupName(paths: LabPaths, name: string): string {
  return `${paths.id}.${name}`;
}

async function killCgroupProcesses(cgroup: string): Promise<void> {
  const pids = await readFile(join(cgroup, "cgroup.procs"), "utf8").catch(() => "");
  for (const pid of pids.split("\n").map(Number)) if (pid > 0) killProcess(pid);
  // Under cgroup v1, a frozen process dies only once it is thawed.
  await writeFile(join(cgroup, "freezer.state"), "THAWED", { flag: "r+" }).catch(() => {});
  const entries = await readdir(cgroup, { withFileTypes: true }).catch(() => []);
  await awaitAllSettled(
    entries.filter((entry) => entry.isDirectory()).map((entry) => killCgroupProcesses(join(cgroup, entry.name))),
  );
}

async function bootHost(lab: Lab, host: LabHost): Promise<void> {
  const cwd = getDiskPath(lab, host);
  const hasBooted = (await readdir(cwd)).includes("work");
  if (hasBooted) await stopHost(lab, host.name);
  await rm(join(cwd, "work"), { recursive: true, force: true });
  await mkdir(join(cwd, "work"));
  await writeFile(
    join(cwd, "config.json"),
    JSON.stringify(buildContainerConfig(host.name, cwd, getCgroupName(lab, host.name))),
  );

  const create = [...getRuncRoot(lab), "create", "--pid-file", "pid", host.name];
  await runCommand("unshare", ["--mount", "sh", "-ec", CREATE_SCRIPT, "create", lab.base, ...create], { cwd });
  await attachHostLink(lab, host, Number(await readFile(join(cwd, "pid"), "utf8")));
  await runCommand("runc", [...getRuncRoot(lab), "start", host.name]);
}

async function readSshBanner(address: string): Promise<void> {
  const socket = connect(22, address);
  try {
    await once(socket, "data", { signal: AbortSignal.timeout(3000) });
  } finally {
    socket.destroy();
  }
}
