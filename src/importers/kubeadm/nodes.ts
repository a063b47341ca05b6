import { partition } from "es-toolkit";
import { PORTS } from "../../spec/ports.ts";
import type { Draft, DraftNode } from "../draft.ts";
import { convertFlagEntries, parseFlags } from "../flags.ts";
import { listOptionNodes, noteMissingHosts, parseLabels, parseTaints, toNodeName } from "../nodes.ts";
import type { Setting } from "../setting.ts";
import { acceptStock, type StockValues } from "../stock.ts";

const NODE_FLAGS = ["node-ip", "node-labels"];
/** `kubeadm config print` writes the last as a placeholder. */
const UNSET_ADDRESSES = ["0.0.0.0", "::", "1.2.3.4"];
const CONTROL_PLANE_TAINT = /^node-role\.kubernetes\.io\/(control-plane|master):NoSchedule$/;

const REGISTRATION_STOCK: StockValues = {
  criSocket: /containerd\.sock$/,
  imagePullPolicy: "IfNotPresent",
  imagePullSerial: true,
  name: "node",
};

/** Each of `configs` is an InitConfiguration or a JoinConfiguration, and describes one node. */
export function convertNodes(draft: Draft, configs: Setting[]): void {
  const optionNodes = listOptionNodes(draft.options);
  draft.nodes.push(...optionNodes);
  for (const config of configs) convertNode(draft, config, optionNodes);
  noteMissingHosts(draft, "A kubeadm configuration lists no hosts");
  if (optionNodes.length === 0 && draft.nodes.length > 0) {
    const message = "`nodes` has only the hosts that these files describe. Add the others, or name all of them";
    draft.note(`${message} with --control-plane and --worker.`, "high");
  }
}

function convertNode(draft: Draft, config: Setting, optionNodes: DraftNode[]): void {
  const registration = config.get("nodeRegistration");
  const isInit = config.get("kind").text() === "InitConfiguration";
  const isControlPlane = isInit || config.get("controlPlane").tree.value instanceof Map;
  const endpoint = (isInit ? config : config.get("controlPlane")).get("localAPIEndpoint");
  const port = endpoint.get("bindPort");
  if (port.number() !== PORTS.api) port.skip(`the API servers always listen on ${PORTS.api}`);
  acceptStock(registration, REGISTRATION_STOCK);
  const ignoredChecks = registration.get("ignorePreflightErrors");
  draft.carry("overrides.kubeadm.ignorePreflightErrors", ignoredChecks, ignoredChecks.texts());

  const flags = parseFlags(registration.get("kubeletExtraArgs"));
  const [nodeFlags, kubeletFlags] = partition(flags, ([name]) => NODE_FLAGS.includes(name));
  const { "node-ip": nodeIp, "node-labels": labels } = Object.fromEntries(nodeFlags);
  const addresses = [nodeIp, endpoint.get("advertiseAddress")]
    .map((setting) => setting?.texts().filter((text) => !UNSET_ADDRESSES.includes(text)) ?? [])
    .find((texts) => texts.length > 0);
  const [nameSetting, taintSetting] = [registration.get("name"), registration.get("taints")];
  const name = nameSetting.tree.value === "node" ? undefined : nameSetting.text();
  const allTaints = parseTaints(taintSetting);
  const taints = allTaints.filter((taint) => !CONTROL_PLANE_TAINT.test(taint));

  const match = optionNodes.find(
    (node) => addresses?.includes(node.address) || (name && [node.name, node.address].includes(name)),
  );
  const [address] = optionNodes.length === 0 ? (addresses ?? []) : [];
  const node: DraftNode | undefined = address
    ? { address, roles: [isControlPlane ? "control-plane" : "worker"] }
    : match;
  draft.withNodes(node ? [node] : [], () => convertFlagEntries(draft, "kubelet", kubeletFlags));
  if (!node) {
    for (const setting of [name && nameSetting, nodeIp, labels, taints.length > 0 && taintSetting])
      if (setting) setting.skip("the setting belongs to one host, and no node matches that host");
    return;
  }
  if (node !== match) draft.nodes.push(node);
  node.name ??= name && toNodeName(name, nameSetting);
  Object.assign(node, { internalAddress: addresses, labels: labels && parseLabels(labels), taints });
  // An explicit list replaces kubeadm's control-plane taint.
  const isSchedulable = Array.isArray(taintSetting.tree.value) && taints.length === allTaints.length;
  if (isSchedulable && !node.roles.includes("worker")) node.roles.push("worker");
}
