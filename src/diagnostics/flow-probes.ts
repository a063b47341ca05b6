import { listFlows } from "../blueprint/compile.ts";
import { getPlugin } from "../blueprint/plugins/index.ts";
import type { Flow, NodeGroup } from "../firewall/flow.ts";
import type { Spec } from "../spec/index.ts";
import { PORTS } from "../spec/ports.ts";
import { samplePairs } from "./sample.ts";
import type { CheckedNode, NetworkFacts, Probe, Skip } from "./types.ts";

export interface Ports {
  tcp: number[];
  udp: number[];
}

const NODE_GROUPS: NodeGroup[] = ["nodes", "control-planes", "workers"];
const LOCAL_PORTS = {
  everywhere: [PORTS.balancer, PORTS.kubeletHealth, PORTS.proxyMetrics, PORTS.proxyHealth],
  controlPlane: [PORTS.etcdMetrics, PORTS.controllerManager, PORTS.scheduler],
};

const isInGroup = (group: NodeGroup, node: CheckedNode): boolean =>
  group === "nodes" || (group === "workers" ? node.worker : node.controlPlane);
const isRange = ({ fromPort, toPort }: Flow): boolean => fromPort !== toPort;

/** What the probes between hosts need to know of a cluster. */
export interface HostPaths {
  flows: Flow[];
  network: NetworkFacts;
  /** The size of the largest packet that pods will cause between hosts. */
  packetBytes: number;
}

export function getHostPaths(spec: Spec, nodes: CheckedNode[]): HostPaths {
  const network = getNetworkFacts(spec);
  const packetBytes = spec.network.mtu === "auto" ? getMinLinkMtu(nodes) : spec.network.mtu + network.overhead;
  return { flows: listFlows(spec), network, packetBytes };
}

function getNetworkFacts(spec: Spec): NetworkFacts {
  const { plugin, podCidrs, serviceCidrs } = spec.network;
  const podFlows = (getPlugin(spec).flows?.(spec) ?? []).map(({ name }) => name);
  return { plugin, podCidrs, serviceCidrs, overhead: getPlugin(spec).traits(spec).overhead, podFlows };
}

export function getMinLinkMtu(nodes: CheckedNode[]): number {
  return nodes.reduce((minimum, { link }) => Math.min(minimum, link?.mtu ?? minimum), 65535);
}

/** The ports that must be free on an unprovisioned host. */
export function listRequiredPorts(flows: Flow[], node: CheckedNode): Ports {
  const inboundFlows = flows.filter((flow) => !flow.additional && !isRange(flow) && isInGroup(flow.to, node));
  const listPorts = (protocol: string): number[] =>
    inboundFlows.flatMap((flow) => (flow.protocol === protocol && flow.fromPort ? [flow.fromPort] : []));
  return {
    tcp: [...listPorts("tcp"), ...LOCAL_PORTS.everywhere, ...(node.controlPlane ? LOCAL_PORTS.controlPlane : [])],
    udp: listPorts("udp"),
  };
}

/** Probes of every flow between `nodes`. If some are unprovisioned, only of the paths to and from those. */
export function planFlowProbes(
  { flows, packetBytes: size }: HostPaths,
  nodes: CheckedNode[],
): { probes: Probe[]; skipped: Skip[] } {
  const probes: Probe[] = [];
  const skipped: Skip[] = [];
  const requiredFlows = flows.filter((flow) => !flow.additional);
  const getSourceGroups = ({ from }: Flow): NodeGroup[] =>
    from.includes("anywhere") ? ["nodes"] : NODE_GROUPS.filter((group) => from.includes(group));
  const allNodeUdpFlows = requiredFlows.filter(
    (flow) =>
      flow.protocol === "udp" && flow.fromPort && flow.to === "nodes" && getSourceGroups(flow).includes("nodes"),
  );
  const mtuFlow = allNodeUdpFlows.find((flow) => !isRange(flow)) ?? allNodeUdpFlows[0];
  for (const flow of requiredFlows) {
    const { name, protocol, fromPort = 0, toPort = fromPort } = flow;
    const groups = getSourceGroups(flow);
    const addSkip = (reason: string): unknown => skipped.push({ probe: `flow ${name}`, nodes: [], reason });
    if (groups.length === 0) addSkip("the flow does not originate from a node");
    else if ((protocol !== "tcp" && protocol !== "udp") || !fromPort)
      addSkip(
        name === "vrrp" ? "it is verified by counting each address's holders" : "only TCP and UDP ports are probed",
      );
    else {
      const sources = nodes.filter((node) => groups.some((group) => isInGroup(group, node)));
      const targets = nodes.filter((node) => isInGroup(flow.to, node));
      const port = Math.floor((fromPort + toPort) / 2);
      for (const [from, to] of selectPairs(sources, targets, nodes)) {
        const probe = { from: from.name, to: to.name, protocol, address: to.addresses[0] ?? "", port, flow: name };
        // On a node, these ports are forwarded to whatever pod has them. The NodePort and ingress probes cover them.
        if (to.unprovisioned || !(isRange(flow) || flow.from.includes("anywhere")))
          probes.push({ kind: "flow", ...probe });
        if (flow === mtuFlow) probes.push({ kind: "mtu", ...probe, size });
      }
    }
  }
  return { probes, skipped };
}

function selectPairs(
  sources: CheckedNode[],
  targets: CheckedNode[],
  allNodes: CheckedNode[],
): [CheckedNode, CheckedNode][] {
  const isUnprovisioned = ({ unprovisioned }: CheckedNode): boolean => Boolean(unprovisioned);
  if (!allNodes.some(isUnprovisioned)) return samplePairs(sources, targets);
  const established = sources.filter((node) => !node.unprovisioned);
  return [
    ...samplePairs(sources.filter(isUnprovisioned), targets),
    ...samplePairs(established, targets.filter(isUnprovisioned)),
  ];
}
