/** The agent on a manually joined node. It runs in a pod, with the host's file system as its root. */
import { existsSync, readFileSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import type { V1Node } from "@kubernetes/client-node";
import { AGENT_ACCOUNTS, buildAgentFiles } from "../blueprint/components/agent.ts";
import type { JoinConfig } from "../blueprint/components/joined-nodes.ts";
import { buildSystemPart } from "../blueprint/components/system.ts";
import { mergeHostParts } from "../blueprint/merge.ts";
import { toNodeInfo } from "../blueprint/node-info.ts";
import { buildMeshPart } from "../blueprint/plugins/mesh/host.ts";
import type { HostPart } from "../blueprint/types.ts";
import { Kube } from "../kube/client.ts";
import { createHttpsTransport } from "../kube/https.ts";
import { PATHS } from "../protocol/paths.ts";
import { getFamily } from "../util/address.ts";
import { HawserError } from "../util/errors.ts";
import { waitFor } from "../util/wait.ts";
import { hasExecutable } from "./command.ts";
import { runDaemon } from "./controllers/index.ts";
import { writeText } from "./files.ts";
import { loadModule, setSysctl } from "./kernel.ts";
import { readRecord, writeState } from "./record.ts";
import { installAgent, restoreSelinuxLabels } from "./rpc/handlers/apply.ts";
import { observeMachine } from "./rpc/handlers/machine.ts";
import { requestToken } from "./token.ts";

const CNI_PLUGINS = ["bridge", "host-local", "portmap", "loopback"];

export async function runOnJoinedNode(): Promise<void> {
  const { HAWSER_JOIN = "", HAWSER_NODE: node = "", HAWSER_TOKEN: podToken } = process.env;
  delete process.env.HAWSER_TOKEN;
  if (readRecord()?.cluster) {
    // The pod is deleted once the Node has its label. Exiting now would be reported as a crash.
    console.error(`${node} is managed over SSH, and runs its own agent.`);
    setInterval(() => {}, 2 ** 30);
    return;
  }
  const config: JoinConfig = JSON.parse(HAWSER_JOIN);
  const options = { ca: readFileSync(PATHS.ca), headers: { authorization: `Bearer ${podToken}` } };
  const kube = new Kube(createHttpsTransport({ server: config.server, options: () => options }));
  const part = await waitFor(`the Node ${node}`, { timeoutSeconds: 300 }, async () =>
    buildHostPart(config, (await kube.get<V1Node>(`/api/v1/nodes/${node}`)) ?? {}),
  );
  requireExecutables(part);
  for (const module of part.modules ?? []) await loadModule(module);
  for (const [key, value] of Object.entries(part.sysctls ?? {})) setSysctl(key, value);

  await installAgent();
  const startDirectory = dirname(process.argv[1] ?? PATHS.agent);
  if (startDirectory !== PATHS.home) rmSync(startDirectory, { recursive: true });
  const controllers = { ...part.controllers, forwarding: { podCidrs: config.spec.network.podCidrs } };
  const files = [...buildAgentFiles({ node, server: config.server, duties: controllers }), ...(part.files ?? [])];
  const paths = files.map(({ path }) => path);
  writeState(PATHS.joinedFiles, paths);
  writeText(PATHS.token, await requestToken(kube, AGENT_ACCOUNTS.worker, node), 0o600);
  for (const { path, content, mode = 0o644 } of files) writeText(path, content, mode);
  await restoreSelinuxLabels(paths);
  runDaemon();
}

function buildHostPart({ spec, podMtu }: JoinConfig, live: V1Node): HostPart {
  const { name, addresses, podCidrs } = toNodeInfo(live);
  const [family] = spec.network.podCidrs.map(getFamily);
  const primaryAddress = addresses.find((address) => getFamily(address) === family);
  if (!primaryAddress) throw new Error(`the kubelet of ${name} has reported no IPv${family} address`);
  if (podCidrs.length === 0) throw new Error(`node ${name} has no pod subnet`);
  const { links, lacksWireguard } = observeMachine();
  const link = links.find((candidate) => candidate.addresses.some((cidr) => cidr.startsWith(`${primaryAddress}/`)));
  if (!link) throw new Error(`no interface has the node address ${primaryAddress}`);
  const facts = { link: { name: link.name, mtu: link.mtu, networks: [] }, lacksWireguard };
  return mergeHostParts(
    buildSystemPart(spec.network, { advertisedLinks: link.advertised ? [link.name] : [] }),
    buildMeshPart({ spec, podMtu, controlPlanes: [] }, { name, primaryAddress, podCidrs, facts }),
  );
}

/** Nothing is installed on a host that the cluster file does not list. */
function requireExecutables({ executables = [], units = [] }: HostPart): void {
  const fix = "Install that, or list the node in the cluster file so that `hawser up` adopts it.";
  if (units.length > 0) throw new HawserError("the host's kernel has no WireGuard", { fix });
  const missing = [
    ...executables.filter((name) => name !== "conntrack" && !hasExecutable(name)),
    ...CNI_PLUGINS.map((name) => `${PATHS.cniBin}/${name}`).filter((path) => !existsSync(path)),
  ];
  if (missing.length > 0) throw new HawserError(`the host lacks ${missing.join(", ")}`, { fix });
}
