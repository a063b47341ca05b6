/** The portmap plugin writes a pod's hostPort rules once, when the pod starts. This runs it again after a flush. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { PATHS } from "../../protocol/paths.ts";
import { getFamily } from "../../util/address.ts";
import { runCommand } from "../command.ts";
import { isSandboxRunning } from "../cri.ts";
import { listDirectory, readJsonIfValid } from "../files.ts";
import { type IptablesFamily, readNatChain } from "../iptables.ts";
import type { ControllerContext } from "./context.ts";

/** libcni's cache: the request and the result of each sandbox, until that is deleted. */
const RESULTS_DIRECTORY = "/var/lib/cni/results";

interface CachedResult {
  containerId: string;
  ifName: string;
  /** The network's configuration list, in base64. */
  config: string;
  capabilityArgs?: { portMappings?: unknown[] | null };
  result?: { ips?: { address: string }[]; interfaces?: { sandbox?: string }[] };
}

interface Sandbox {
  id: string;
  path: string;
  family: IptablesFamily;
  env: Record<string, string>;
  input: string;
}

function readSandbox(path: string): Sandbox[] {
  const cached = readJsonIfValid<CachedResult>(path);
  const portMappings = cached?.capabilityArgs?.portMappings;
  const address = cached?.result?.ips?.[0]?.address;
  const namespace = cached?.result?.interfaces?.find(({ sandbox }) => sandbox)?.sandbox ?? "/dev/null";
  if (!cached || !address || !portMappings?.length) return [];
  const { name, cniVersion, plugins = [] } = JSON.parse(Buffer.from(cached.config, "base64").toString());
  const plugin = plugins.find(({ type }: { type: string }) => type === "portmap");
  if (!plugin) return [];
  const { containerId: id, ifName, result: prevResult } = cached;
  const env = { CNI_CONTAINERID: id, CNI_IFNAME: ifName, CNI_NETNS: namespace, CNI_PATH: PATHS.cniBin };
  const input = JSON.stringify({ ...plugin, name, cniVersion, prevResult, runtimeConfig: { portMappings } });
  return [{ id, path, family: getFamily(address) === 4 ? "ip" : "ip6", env, input }];
}

/** Each rule has its sandbox's ID in a comment, with either of portmap's backends. */
async function readHostPortRules(family: IptablesFamily): Promise<string> {
  if ((await readNatChain(family, "PREROUTING")).includes("CNI-HOSTPORT-DNAT"))
    return readNatChain(family, "CNI-HOSTPORT-DNAT");
  return runCommand("nft", ["list", "table", family, "cni_hostport"]).catch(() => "");
}

async function restoreRules({ id, path, env, input }: Sandbox): Promise<void> {
  const runPortmap = (command: string): Promise<string> =>
    runCommand(`${PATHS.cniBin}/portmap`, [], { env: { ...env, CNI_COMMAND: command }, input });
  const isRunning = async (): Promise<boolean> => existsSync(path) && isSandboxRunning(id);
  if (!(await isRunning())) return;
  await runPortmap("ADD");
  // The rules of a sandbox that has stopped meanwhile would shadow those of its successor.
  if (await isRunning()) console.error(`host ports: restored the rules of sandbox ${id}`);
  else await runPortmap("DEL");
}

export function startHostPorts({ reconcile }: ControllerContext): void {
  reconcile("host ports", [], async () => {
    const sandboxes = listDirectory(RESULTS_DIRECTORY).flatMap((name) => readSandbox(join(RESULTS_DIRECTORY, name)));
    for (const [family, group] of Map.groupBy(sandboxes, ({ family }) => family)) {
      const rules = await readHostPortRules(family);
      for (const sandbox of group) if (!rules.includes(sandbox.id)) await restoreRules(sandbox);
    }
  });
}
