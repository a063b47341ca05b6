/** The network checks that `up` runs. They start no pod. */
import type { Link } from "../agent/rpc/handlers/machine.ts";
import { getPlugin } from "../blueprint/plugins/index.ts";
import { diagnose } from "../diagnostics/diagnosis/index.ts";
import { addInspections, probeHosts, TIMEOUT_SECONDS } from "../diagnostics/gather.ts";
import { attemptFromHosts, type Hosts } from "../diagnostics/hosts.ts";
import { isUnprovisioned, specToCheckedNode } from "../diagnostics/nodes.ts";
import { samplePairs, takeRoundRobin } from "../diagnostics/sample.ts";
import type { CheckedNode, Finding, Probe, Result } from "../diagnostics/types.ts";
import { getNotReadyReason, getObjectName, trimNode } from "../kube/nodes.ts";
import type { PlanContext } from "../plan/context.ts";
import { isNew } from "../plan/node-phase.ts";
import { isDown, isIgnored, type NodeState, type Schedule } from "../plan/schedule.ts";
import type { Spec } from "../spec/index.ts";
import { PORTS } from "../spec/ports.ts";
import { cidrContains, getAddressAt, splitHostPort } from "../util/address.ts";
import { combineErrors, HawserError } from "../util/errors.ts";
import type { Run } from "./run.ts";

/** The timeout for the network to converge after a change. */
export const SETTLE_SECONDS = 30;
const PEERS_PER_ROLE = 4;

/** The part of `PlanContext` that a preflight needs. A restore provides it too. */
export type PreflightContext = Pick<PlanContext, "spec" | "nodeStates" | "requests"> & {
  schedule: Pick<Schedule, "skipped">;
};

const getHosts = (run: Run, nodeStates: NodeState[]): Hosts =>
  new Map(nodeStates.map(({ node }) => [node.name, run.host(node.name)]));

const toCheckedNode = ({ node }: NodeState): CheckedNode => specToCheckedNode(node, node.facts, node.podCidrs);

/** The reachable nodes that are neither skipped nor ignored. */
function listParticipants({ nodeStates, schedule }: PreflightContext): NodeState[] {
  const skipped = new Set(schedule.skipped.map(({ node }) => node));
  return nodeStates.filter(
    (nodeState) => nodeState.state && !skipped.has(nodeState.node.name) && (isNew(nodeState) || !isIgnored(nodeState)),
  );
}

export function throwUnlessTolerated(
  run: Run,
  { requests }: PreflightContext,
  findings: Pick<Finding, "cause" | "message" | "fix">[],
): void {
  run.signal.throwIfAborted();
  const errors = findings.flatMap(({ cause, message, fix }) => {
    if (!requests.tolerate?.includes(cause))
      return [new HawserError(`${message} [${cause}]`, { fix, code: "network-check-failed" })];
    run.note(`Tolerated: ${message} [${cause}]`);
    return [];
  });
  if (errors.length > 0) throw combineErrors(errors);
}

export const listHostsToAdd = (context: PreflightContext): NodeState[] =>
  listParticipants(context).filter(({ state }) => isUnprovisioned(state));

/** Probes the paths to and from the hosts being added. Faults between existing nodes do not block the addition. */
export async function preflight(run: Run, context: PreflightContext): Promise<void> {
  const nodeStates = listParticipants(context).filter(
    (nodeState) => isUnprovisioned(nodeState.state) || !isDown(nodeState, false),
  );
  const nodes = nodeStates.map((nodeState) => ({
    ...toCheckedNode(nodeState),
    unprovisioned: isUnprovisioned(nodeState.state),
  }));
  const hosts = getHosts(run, nodeStates);
  const evidence = await addInspections(hosts, await probeHosts(context.spec, hosts, nodes, TIMEOUT_SECONDS));
  const added = new Set(nodes.filter(({ unprovisioned }) => unprovisioned).map(({ name }) => name));
  const isAboutAddedHosts = ({ nodes, probes }: Finding): boolean =>
    probes > 0 || nodes.some((name) => added.has(name));
  throwUnlessTolerated(run, context, diagnose(evidence).filter(isAboutAddedHosts));
}

/** The resolvers of one `forward` in the Corefile. */
export interface ResolverGroup {
  fieldName: string;
  /** Each is an address with an optional port. */
  resolvers: string[];
  queryName: string;
}

export function listResolverGroups({ dns: { upstreams, zones } }: Spec): ResolverGroup[] {
  return [
    { fieldName: "dns.upstreams", resolvers: upstreams, queryName: "hawser.invalid" },
    ...Object.entries(zones).map(([zone, resolvers]) => ({
      fieldName: `dns.zones.${zone}`,
      resolvers,
      queryName: zone,
    })),
  ].filter(({ resolvers }) => resolvers.length > 0);
}

/** CoreDNS may run on any node, and fails over between upstreams, so each node must reach at least one. */
export async function verifyResolvers(run: Run, context: PlanContext, group: ResolverGroup): Promise<void> {
  const { fieldName, resolvers, queryName } = group;
  const attempts = resolvers.map(splitHostPort).map(({ host, port = 53 }) => ({
    method: "query" as const,
    address: host,
    port: Number(port),
    name: queryName,
  }));
  const nodeStates = listParticipants(context).filter((nodeState) => !isNew(nodeState));
  const outcomes = await Promise.all(
    nodeStates.map(({ node }) => run.host(node.name).call("attempt", { attempts, timeoutSeconds: TIMEOUT_SECONDS })),
  );
  const isFailure = (reasons: (string | null)[] = []): boolean => reasons.every(Boolean);
  const reasons = outcomes.find(isFailure);
  if (!reasons) return;
  const names = nodeStates.filter((_, index) => isFailure(outcomes[index])).map(({ node }) => node.name);
  const details = resolvers.map((address, index) => `${address}: ${reasons[index]}`).join("; ");
  const message = `no resolver in ${fieldName} responds to ${names.join(", ")} (${details})`;
  throwUnlessTolerated(run, context, [
    { cause: "dns", message, fix: `Correct ${fieldName}, or allow DNS over UDP from the nodes to those addresses.` },
  ]);
}

/** A host's own address in each pod range, as on its end of the tunnel. */
function listPodNetworkAddresses({ network }: Spec, links: Link[]): string[] {
  const addresses = links.flatMap(({ addresses }) => addresses.map((cidr) => cidr.replace(/\/.*/, ""))).sort();
  return network.podCidrs.flatMap((range) => addresses.find((address) => cidrContains(range, address)) ?? []);
}

function listTunnelProbes(spec: Spec, from: string, to: string, links: Link[]): Probe[] {
  return listPodNetworkAddresses(spec, links).map((address) => ({
    kind: "tunnel",
    from,
    to,
    protocol: "tcp",
    address,
    port: PORTS.kubelet,
  }));
}

export function listServiceProbes({ network, dns }: Spec, from: string): Probe[] {
  return [
    { kind: "service", from, protocol: "tcp", address: getAddressAt(network.serviceCidrs[0] ?? "", 1), port: 443 },
    {
      kind: "dns",
      from,
      protocol: "udp",
      address: dns.address,
      port: 53,
      name: `kubernetes.default.svc.${dns.domain}`,
    },
  ];
}

async function getLinks(run: Run, nodeStates: NodeState[], shouldRefresh: boolean): Promise<Map<string, Link[]>> {
  const entries = nodeStates.map(async ({ node: { name }, state }) => {
    const links = shouldRefresh
      ? await run
          .host(name)
          .call("links")
          .catch(() => [])
      : state?.machine.links;
    return [name, links ?? []] as const;
  });
  return new Map(await Promise.all(entries));
}

/** Runs only after a failure, since it costs more round trips. */
async function diagnoseFailures(
  run: Run,
  { spec }: PlanContext,
  nodeStates: NodeState[],
  results: Result[],
): Promise<Finding[]> {
  const hosts = getHosts(run, nodeStates);
  const hostEvidence = await probeHosts(spec, hosts, nodeStates.map(toCheckedNode), TIMEOUT_SECONDS);
  const evidence = await addInspections(hosts, { ...hostEvidence, results: [...hostEvidence.results, ...results] });
  return diagnose(evidence).filter(({ probes }) => probes > 0);
}

export const canBeProbed = ({ spec }: PlanContext): boolean => !getPlugin(spec).traits(spec).external;

/**
 * Probes from each host: other nodes over the pod network, the API's Service, and DNS, which covers the service proxy,
 * forwarding and a real pod. Takes one round trip unless `hasChanges`.
 */
export async function verifyNetwork(run: Run, context: PlanContext, hasChanges: boolean): Promise<void> {
  const { spec, observed } = context;
  const live = hasChanges ? (await run.kube.listing("/api/v1/nodes", trimNode)).items : (observed.cluster?.nodes ?? []);
  const ready = new Set(live.filter((node) => !getNotReadyReason(node)).map(getObjectName));
  const nodeStates = listParticipants(context).filter(({ node }) => ready.has(node.name));
  const links = await getLinks(run, nodeStates, hasChanges);
  const names = [...links.keys()];
  const probes = [
    ...samplePairs(names, names).flatMap(([from, to]) => listTunnelProbes(spec, from, to, links.get(to) ?? [])),
    ...names.flatMap((name) => listServiceProbes(spec, name)),
  ];
  const timeoutSeconds = hasChanges ? Math.min(SETTLE_SECONDS, spec.upgrade.timeoutSeconds) : TIMEOUT_SECONDS;
  const results = await attemptFromHosts(getHosts(run, nodeStates), probes, timeoutSeconds);
  if (results.some(({ status }) => status === "failed"))
    throwUnlessTolerated(run, context, await diagnoseFailures(run, context, nodeStates, results));
}

/**
 * Verifies the connectivity of a node that was just updated. One responding peer suffices, since others may be down or
 * updating. DNS is not probed: its only pod may be waiting for this node.
 */
export async function probeNode(run: Run, context: PlanContext, name: string): Promise<void> {
  const { spec, nodeStates } = context;
  const nodeUnderTest = nodeStates.find(({ node }) => node.name === name);
  if (!nodeUnderTest || !canBeProbed(context)) return;
  const others = listParticipants(context).filter(
    (nodeState) => nodeState !== nodeUnderTest && !isDown(nodeState, true),
  );
  // Control planes are updated one at a time and before any worker, so they are the most likely to be up.
  const peers = [
    ...others.filter(({ node }) => node.controlPlane).slice(0, PEERS_PER_ROLE),
    ...takeRoundRobin(
      others.filter(({ node }) => !node.controlPlane),
      nodeStates.indexOf(nodeUnderTest),
      PEERS_PER_ROLE,
    ),
  ];
  const hosts = getHosts(run, [nodeUnderTest]);
  const timeoutSeconds = Math.min(SETTLE_SECONDS, spec.upgrade.timeoutSeconds);
  const probeAlternatives = async (alternatives: Probe[][]): Promise<Result[]> => {
    const attempts = alternatives
      .filter(({ length }) => length > 0)
      .map((probes) => attemptFromHosts(hosts, probes, timeoutSeconds));
    const passes = attempts.map(async (pending) =>
      (await pending).every(({ status }) => status === "passed") ? [] : Promise.reject(),
    );
    return Promise.any(passes).catch(async () => (await Promise.all(attempts)).flat());
  };
  const failed = await Promise.all([
    probeAlternatives(
      peers.map(({ node, state }) => listTunnelProbes(spec, name, node.name, state?.machine.links ?? [])),
    ),
    probeAlternatives([listServiceProbes(spec, name).filter(({ kind }) => kind === "service")]),
  ]).then((all) => all.flat());
  if (failed.length > 0)
    throwUnlessTolerated(run, context, await diagnoseFailures(run, context, [nodeUnderTest, ...peers], failed));
}
