import { isDeepStrictEqual } from "node:util";
import type { HostState } from "../../agent/rpc/handlers/observe.ts";
import type { ClusterNode } from "../../blueprint/types.ts";
import { compareVersions, getMinorVersion } from "../../catalog/version.ts";
import { belongsToCluster } from "../../inventory/identity.ts";
import type { ObservedState } from "../../inventory/observe.ts";
import { getObjectName } from "../../kube/nodes.ts";
import { PATHS } from "../../protocol/paths.ts";
import type { Spec } from "../../spec/index.ts";
import { PLUGINS } from "../../spec/plugins/index.ts";
import type { Identity } from "../../state/host-record.ts";
import { HawserError, withErrorContext } from "../../util/errors.ts";

const TUNNEL_REASON =
  "nodes on different settings cannot reach each other, so the cluster would be split while it rolled";
const RANGES_REASON = "nodes, pods and Services keep the addresses that they were given";

const IMMUTABLE_SETTINGS: [path: string, read: (spec: Spec) => unknown, reason: string][] = [
  ["network.plugin", ({ network }) => network.plugin, TUNNEL_REASON],
  ["network.backend", ({ network }) => network.backend, TUNNEL_REASON],
  ["network.port", ({ network }) => network.port, TUNNEL_REASON],
  ["network.vni", ({ network }) => network.vni, TUNNEL_REASON],
  [
    "network.mesh.policyEngine",
    ({ network }) => network.mesh?.policyEngine,
    "running pods keep the filters that they started with",
  ],
  ["network.podCidrs", ({ network }) => network.podCidrs, RANGES_REASON],
  ["network.serviceCidrs", ({ network }) => network.serviceCidrs, RANGES_REASON],
  ["network.nodePrefix", ({ network }) => network.nodePrefix, RANGES_REASON],
  ["dns.address", ({ dns }) => dns.address, "running pods keep the resolver that they started with"],
  ["dns.domain", ({ dns }) => dns.domain, "running pods and issued tokens hold the old one"],
];

/** Settings whose default follows from another. They are not reported in addition to it. */
const DEPENDENT_SETTINGS: Record<string, string[]> = {
  "network.plugin": ["network.backend", "network.port", "network.vni", "network.mesh.policyEngine"],
  "network.backend": ["network.port", "network.vni"],
  "network.serviceCidrs": ["dns.address"],
};

/** Rejects changes to the settings that are immutable on a live cluster. */
export function checkImmutableSettings(spec: Spec, applied: Spec): HawserError[] {
  const { plugin } = applied.network;
  const pluginSettings = Object.entries((plugin === spec.network.plugin && PLUGINS[plugin].fixed) || {}).map(
    ([key, reason]): (typeof IMMUTABLE_SETTINGS)[number] => [
      `network.${plugin}.${key}`,
      ({ network }) => Object(network[plugin as keyof typeof network])[key],
      reason,
    ],
  );
  const changedSettings = [...IMMUTABLE_SETTINGS, ...pluginSettings].filter(
    ([, read]) => !isDeepStrictEqual(read(spec), read(applied)),
  );
  const dependentPaths = changedSettings.flatMap(([path]) => DEPENDENT_SETTINGS[path] ?? []);
  return changedSettings.flatMap(([path, read, reason]) => {
    if (dependentPaths.includes(path)) return [];
    const [from, to] = [applied, spec].map((source) => String(read(source) ?? "unset"));
    const undo = read(applied) === undefined ? "Remove it" : `Set it back to ${from}`;
    const fix = `${undo}, or build a new cluster and move the workloads.`;
    return [new HawserError(`${path} cannot change from ${from} to ${to}: ${reason}`, { fix })];
  });
}

/** `running` are the API servers' versions, which reflect the cluster's version more reliably than any spec. */
export function checkVersionChange(desired: string, running: string[]): HawserError[] {
  const sorted = running.toSorted(compareVersions);
  const [oldest, newest] = [sorted[0], sorted.at(-1)];
  if (newest && compareVersions(desired, newest) < 0) {
    const fix = `Set kubernetes.version to ${newest} or later. To go back, restore a backup.`;
    return [
      new HawserError(`kubernetes.version cannot go down from ${newest} to ${desired}: Kubernetes has no downgrade`, {
        fix,
      }),
    ];
  }
  if (oldest && getMinorVersion(desired) > getMinorVersion(oldest) + 1) {
    const fix = `Upgrade to a 1.${getMinorVersion(oldest) + 1} release first.`;
    return [
      new HawserError(
        `kubernetes.version cannot go from ${oldest} to ${desired}: an upgrade cannot skip a minor version`,
        { fix },
      ),
    ];
  }
  return [];
}

/** Nodes that the cluster has and the file lacks must each be named, and only those. */
export function checkNodeRemoval(
  spec: Spec,
  { applied, cluster }: ObservedState,
  remove: string[],
  replace: string[],
): HawserError[] {
  const listed = new Set(spec.nodes.map(({ name }) => name));
  const known = new Set([...Object.keys(applied?.nodes ?? {}), ...(cluster?.nodes.map(getObjectName) ?? [])]);
  const missing = Object.keys(applied?.nodes ?? {}).filter((name) => !listed.has(name) && !remove.includes(name));
  const createFailure = (message: string, fix: string): HawserError => new HawserError(message, { fix });
  const flags = missing.map((name) => `--remove ${name}`).join(" ");
  return [
    ...(missing.length > 0
      ? [
          createFailure(
            `The cluster has nodes that the file lacks: ${missing.join(", ")}`,
            `If the file is stale or truncated, get the applied one with \`hawser status --spec\`. To remove them, add ${flags}.`,
          ),
        ]
      : []),
    ...remove
      .filter((name) => listed.has(name))
      .map((name) => createFailure(`--remove ${name}: the node is still in the file`, "Remove it from nodes first.")),
    ...remove
      .filter((name) => !listed.has(name) && !known.has(name) && !applied?.removed?.includes(name))
      .map((name) => createFailure(`--remove ${name}: the cluster has no such node`, "See `hawser status`.")),
    ...replace
      .filter((name) => !listed.has(name))
      .map((name) =>
        createFailure(`--replace ${name}: the node is not in the file`, "List the new host under that name."),
      ),
    ...(remove.length + replace.length > 0 && !cluster
      ? [
          createFailure(
            "No API server is reachable, so no node can be removed or replaced",
            "Repair the control planes first, or use `hawser restore`.",
          ),
        ]
      : []),
  ];
}

/** Checks that the host's recorded identity matches `node`. */
export function checkHostIdentity(
  node: ClusterNode,
  state: HostState,
  observed: ObservedState,
  identity: Identity | undefined,
  hasRun: boolean,
): HawserError[] {
  const recorded = belongsToCluster(state, identity) ? state.record?.node : undefined;
  const replaceFix = `To wipe the host and rejoin it, run \`hawser up --replace ${node.name}\`.`;
  const buildFailures = (message: string, fix = replaceFix): HawserError[] => [
    withErrorContext(node.name, new HawserError(message, { fix })),
  ];
  if (!recorded)
    return hasRun && !state.caFingerprint
      ? buildFailures("the cluster has this node, but the host is unprovisioned", `Check its address. ${replaceFix}`)
      : [];
  if (recorded.name !== node.name)
    return buildFailures(
      `this host is the node ${recorded.name}`,
      "A node cannot be renamed. Check the names and addresses in the file.",
    );
  if (observed.applied && !observed.applied.nodes[node.name])
    return buildFailures("the node was removed from the cluster, but never wiped");
  if (recorded.controlPlane !== node.controlPlane)
    return buildFailures(`the node cannot ${node.controlPlane ? "become" : "cease to be"} a control plane in place`);
  if (!isDeepStrictEqual(recorded.addresses, node.facts.addresses)) {
    return buildFailures(`the cluster address cannot change from ${recorded.addresses} to ${node.facts.addresses}`);
  }
  return [];
}

const MIB = 2 ** 20;
const REQUIRED_FREE_MIB: Record<string, number> = {
  [PATHS.state]: 1024,
  "/var/lib/containerd": 1024,
  [PATHS.bin]: 512,
  [PATHS.kubelet]: 256,
  [PATHS.kubernetes]: 16,
};

export function checkDiskSpace(node: ClusterNode, { machine }: HostState): HawserError[] {
  const requirements = Object.entries({ ...REQUIRED_FREE_MIB, ...(node.controlPlane && { [PATHS.etcd]: 512 }) });
  const [path, requiredMib] =
    requirements.find(([path, requiredMib]) => (machine.freeBytes[path] ?? 0) < requiredMib * MIB) ?? [];
  if (!path) return [];
  const freeMib = Math.floor((machine.freeBytes[path] ?? 0) / MIB);
  return [
    withErrorContext(
      node.name,
      new HawserError(`insufficient disk space: ${path} has ${freeMib} MiB free, and needs ${requiredMib}`, {
        fix: "Free some space there.",
      }),
    ),
  ];
}
