import type { Flow, NodeGroup, Peer } from "../../firewall/flow.ts";
import { type IngressRule, parsePortRange } from "../../spec/index.ts";
import type { Component } from "../types.ts";

/** The rules are not host files, since a change is first applied as a pending ruleset: see steps/firewall.ts. */
export const firewall: Component = {
  host: () => ({ controllers: { firewall: true } }),

  flows: ({ firewall, network }) => [
    ...listNodePortFlows(network.nodePortRange),
    ...firewall.additionalNodeIngressRules.map((rule, index) => toFlow(rule, `additional-node-${index}`, "nodes")),
    ...firewall.additionalControlPlaneIngressRules.map((rule, index) =>
      toFlow(rule, `additional-control-plane-${index}`, "control-planes"),
    ),
  ],
};

/** Not part of the kube-proxy component, since a network plugin may serve NodePorts instead. */
function listNodePortFlows(range: string): Flow[] {
  const { from: fromPort, to: toPort } = parsePortRange(range);
  return (["tcp", "udp"] as const).map((protocol) => ({
    name: `node-ports-${protocol}`,
    protocol,
    fromPort,
    toPort,
    from: ["nodes", "pods", "clients"],
    to: "nodes",
    why: "Services of type NodePort",
  }));
}

function toFlow(rule: IngressRule, name: string, to: NodeGroup): Flow {
  const explicitPeers: Peer[] = [
    ...[...rule.cidrBlocks, ...rule.ipv6CidrBlocks].map((cidr) => ({ cidr })),
    ...rule.sourceSecurityGroupIds.map((securityGroup) => ({ securityGroup })),
    ...rule.sourceSecurityGroupRoles.map((role): Peer => (role === "node" ? "nodes" : "control-planes")),
  ];
  const from: Peer[] = explicitPeers.length > 0 ? explicitPeers : ["control-planes"];
  return { name, ...toTraffic(rule), from, to, why: rule.description, additional: true };
}

function toTraffic({ protocol, fromPort, toPort }: IngressRule): Pick<Flow, "protocol" | "fromPort" | "toPort"> {
  if (protocol === "tcp" || protocol === "udp") return { protocol, fromPort, toPort: toPort ?? fromPort };
  if (protocol !== "icmp" && protocol !== "58") return { protocol: protocol === "-1" ? "all" : Number(protocol) };
  const [type, code] = [fromPort, toPort].map((value) => (value === -1 ? undefined : value));
  return { protocol: protocol === "icmp" ? protocol : 58, fromPort: type, toPort: code };
}
