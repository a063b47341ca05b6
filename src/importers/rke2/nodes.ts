import type { Draft, DraftNode } from "../draft.ts";
import {
  buildRoles,
  listOptionNodes,
  noteMissingHosts,
  parseLabels,
  parseTaints,
  readInternalAddresses,
  toNodeName,
} from "../nodes.ts";
import type { Config } from "./files.ts";

const SERVER_ONLY =
  /^(cni|tls-san|disable|agent-token|write-kubeconfig-mode|ingress-controller|advertise-address|(cluster|service|etcd)-.*|disable-(etcd|apiserver|scheduler|controller-manager)|kube-(apiserver|scheduler|controller-manager)-.*)$/;

/** A server that joins and an agent both name a `server`, so only their other keys distinguish them. */
export function isServer(config: Config): boolean {
  return !config.get("server").isSet || config.keys.some((key) => SERVER_ONLY.test(key));
}

/** Returns the node that each of `configs` describes, where there is one. */
export function convertNodes(draft: Draft, configs: Config[]): Map<Config, DraftNode> {
  const matches = new Map<Config, DraftNode>();
  // RKE2 schedules workloads on servers too.
  const optionNodes = listOptionNodes(draft.options, true);
  const unmatchedNodes = new Set(optionNodes);
  const byName = new Map(
    optionNodes.flatMap((node) => [[node.address, node] as const, [node.name ?? node.address, node] as const]),
  );
  for (const node of optionNodes) draft.nodes.push(node);
  for (const config of configs.length === 1 && optionNodes.length === 0 ? [] : configs) {
    const names = ["node-external-ip", "node-ip", "node-name"].flatMap((key) => config.get(key).texts());
    const match = names.map((name) => byName.get(name)).find((node) => node && unmatchedNodes.has(node));
    const node = match ?? (configs.length === 1 ? inferNode(config, optionNodes) : addNode(draft, config, names[0]));
    if (!node) {
      for (const key of ["node-external-ip", "node-ip", "node-name"]) config.get(key).skip("the value matches no node");
      continue;
    }
    unmatchedNodes.delete(node);
    matches.set(config, node);
    applyNodeSettings(node, config);
  }
  noteMissingHosts(draft, "An RKE2 file describes one node, and lists no hosts or SSH settings");
  return matches;
}

/** A single file that matches none of `optionNodes` is assigned to the first of its role, unless it has another address. */
function inferNode(config: Config, optionNodes: DraftNode[]): DraftNode | undefined {
  const peers = optionNodes.filter(({ roles }) => roles.includes("control-plane") === isServer(config));
  const [first] = peers;
  if (!first || (peers.length > 1 && config.get("node-ip").isSet)) return undefined;
  const nodeKey = config.keys.find((key) => key.startsWith("node-"));
  if (nodeKey) config.get(nodeKey).note(`this file's node-* settings are assumed to describe ${first.address}`);
  return first;
}

function addNode(draft: Draft, config: Config, address: string | undefined): DraftNode | undefined {
  if (!address) {
    draft.notes.push({
      setting: "",
      file: config.file,
      message: "the file has no node-ip or node-name, so it adds no node",
      importance: "high",
    });
    return undefined;
  }
  const isServerNode = isServer(config);
  if (!isServerNode)
    config.get("server").note("assumed to be an agent; name its address with --control-plane if it is a server");
  const [disableApiServer, disableEtcd] = [config.get("disable-apiserver"), config.get("disable-etcd")];
  const host = {
    name: address,
    controlPlane: isServerNode && !disableApiServer.flag(),
    etcd: isServerNode && !disableEtcd.flag(),
    worker: !disableApiServer.flag(),
  };
  const node = { address, roles: buildRoles(host, disableApiServer.isSet ? disableApiServer : disableEtcd) };
  if (node.roles.length === 0) return undefined;
  draft.nodes.push(node);
  return node;
}

function applyNodeSettings(node: DraftNode, config: Config): void {
  const name = config.get("node-name").text();
  if (name && node.name && node.name !== name) config.get("node-name").skip(`the host was named ${node.name}`);
  node.name ??= name && toNodeName(name, config.get("node-name"));
  const external = config.get("node-external-ip");
  if (!external.texts().includes(node.address)) external.skip("Hawser assigns no external address to a node");
  node.internalAddress = readInternalAddresses(config.get("node-ip"));
  node.labels = parseLabels(config.get("node-label"));
  node.taints = parseTaints(config.get("node-taint"));
  const hasControlPlaneTaint = node.taints.some((taint) =>
    /^(CriticalAddonsOnly|node-role\.kubernetes\.io\/).*:No/.test(taint),
  );
  if (hasControlPlaneTaint && node.roles.includes("control-plane")) node.roles = ["control-plane"];
}
