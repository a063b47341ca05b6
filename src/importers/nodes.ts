import { deburr } from "es-toolkit";
import { deriveNodeName } from "../spec/fields/nodes.ts";
import type { Role } from "../spec/index.ts";
import { quoteValue } from "../spec/problem.ts";
import { isDnsName } from "../spec/syntax.ts";
import { isAddress } from "../util/address.ts";
import { UsageError } from "../util/errors.ts";
import type { Draft, DraftNode } from "./draft.ts";
import type { Setting } from "./setting.ts";
import type { ImportOptions } from "./types.ts";

/** Kubernetes lowercases node names itself. Any other change is reported in a note. */
export function toNodeName(name: string, setting: Setting): string | undefined {
  const lower = name.toLowerCase();
  if (lower.length <= 63 && isDnsName(lower)) return lower;
  const nearestName = toNearestName(name);
  const outcome = nearestName ? `it becomes ${nearestName}` : "the node is named after its address";
  setting.note(`${quoteValue(name)} is not a valid node name, so ${outcome}`);
  return nearestName;
}

/** Undefined if nothing recognizable would remain, as of a name in another script. */
export function toNearestName(text: string): string | undefined {
  const latinText = deburr(text.normalize("NFKC"));
  const isRecognizable = /[a-z]/i.test(latinText) || (/\d/.test(latinText) && !/\p{L}/u.test(latinText));
  return isRecognizable ? deriveNodeName(latinText.replace(/[^\w.:-]+/g, "-")) : undefined;
}

export interface Host {
  name: string;
  controlPlane: boolean;
  etcd: boolean;
  worker: boolean;
}

/** Hawser runs etcd on the control planes, and only there. A host with no remaining role is omitted. */
export function buildRoles(host: Host, setting: Setting): Role[] {
  const rule = "Hawser runs etcd on every control plane and nowhere else";
  if (host.controlPlane) {
    if (!host.etcd) setting.note(`${host.name} ran no etcd and now does: ${rule}`);
  } else if (host.etcd) {
    const outcome = host.worker
      ? "ran etcd but is not a control plane, and is now only a worker"
      : "is etcd-only, and is omitted";
    setting.note(`${host.name} ${outcome}: ${rule}`, "high");
  } else if (!host.worker) setting.note("omitted: the host is neither a control plane nor a worker", "high");
  return [...(host.controlPlane ? (["control-plane"] as const) : []), ...(host.worker ? (["worker"] as const) : [])];
}

export function readInternalAddresses(...settings: Setting[]): string[] {
  return settings.flatMap((setting) => {
    const texts = setting.texts();
    return texts.every(isAddress)
      ? texts
      : (setting.skip("the value is not an IP address, so the host's address is used") ?? []);
  });
}

/** Takes a list of `key=value:Effect`, or of `{ key, value, effect }`. */
export function parseTaints(setting: Setting): string[] {
  return setting.items().flatMap((item) => {
    if (!(item.tree.value instanceof Map)) return item.texts();
    const [key, value, effect] = ["key", "value", "effect"].map((part) => item.get(part).exactText() ?? "");
    return `${key}${value ? `=${value}` : ""}:${effect}`;
  });
}

/** Takes a mapping, or a list of `key=value`. */
export function parseLabels(setting: Setting): Record<string, string> {
  if (setting.tree.value instanceof Map) return setting.pairs();
  const pairs = setting.texts().map((label) => label.split("="));
  return Object.fromEntries(pairs.map(([key, ...value]) => [key, value.join("=")]));
}

/** A key's path, which must not be the key itself. */
export function readKeyPath(setting: Setting): string | undefined {
  const path = setting.text();
  return path && /\n|^[\w+/=]{100}/.test(path) ? setting.skip("the value is a key where a path was expected") : path;
}

/** Port 22 is every tool's default. */
export function readSshPort(setting: Setting): number | undefined {
  const port = setting.number();
  return port === 22 ? undefined : port;
}

/** The hosts in `controlPlanes` and `workers`. Without workers, the control planes run the workloads. */
export function listOptionNodes(
  { controlPlanes = [], workers = [] }: ImportOptions,
  isSchedulable = false,
): DraftNode[] {
  const nodes = new Map<string, DraftNode>();
  const addNode = (text: string, role: Role): void => {
    const [, name, address] = /^(?:([^=]+)=)?([^=]+)$/.exec(text) ?? [];
    if (!address) throw new UsageError(`${quoteValue(text)} is not a host`, { fix: "Write ADDRESS or NAME=ADDRESS." });
    const node = nodes.get(address) ?? { name, address, roles: [] };
    if (!node.roles.includes(role)) node.roles.push(role);
    nodes.set(address, node);
  };
  for (const text of controlPlanes) addNode(text, "control-plane");
  for (const text of isSchedulable || workers.length === 0 ? [...controlPlanes, ...workers] : workers)
    addNode(text, "worker");
  return [...nodes.values()];
}

export function noteMissingHosts(draft: Draft, reason: string): void {
  if (draft.nodes.length > 0) return;
  draft.note(
    `${reason}, so \`nodes\` is empty. Fill it in, or name the hosts with --control-plane and --worker.`,
    "high",
  );
}
