import { getBackendOptions, listBackends } from "../../spec/plugins/index.ts";
import { PORTS } from "../../spec/ports.ts";
import { quoteValue } from "../../spec/problem.ts";
import { convertRanges, getDraftPlugin, parseRanges } from "../common.ts";
import type { Draft } from "../draft.ts";
import type { Setting } from "../setting.ts";

const NODE_RULES = "firewall.additionalNodeIngressRules";
const LISTS = ["additionalNodeIngressRules", "additionalControlPlaneIngressRules"];
const NAT = "natGatewaysIPsSource cannot be resolved from the file; add a rule with the gateways' addresses";

interface Traffic {
  description?: string;
  protocol?: string;
  fromPort?: number;
  toPort?: number;
}

export function convertRules(draft: Draft, network: Setting, balancer: Setting): void {
  const cniRules = network.get("cni", "cniIngressRules");
  const nodeToNodeRules = cniRules
    .items()
    .map((rule) => ({ ...parseTraffic(rule), sourceSecurityGroupRoles: ["node"] }));
  draft.append(NODE_RULES, ...nodeToNodeRules);
  const plugin = getDraftPlugin(draft);
  const { port } = getBackendOptions(plugin, listBackends(plugin)[0]);
  const allowsTunnel = ({ protocol, fromPort = 0, toPort = 0 }: Traffic): boolean =>
    protocol === "-1" || (protocol === "udp" && fromPort <= (port ?? 0) && (port ?? 0) <= toPort);
  if (port && cniRules.isSet && !nodeToNodeRules.some(allowsTunnel)) {
    cniRules.note(`no rule allows UDP ${port}, which ${plugin} needs for VXLAN; Hawser opens it for you`);
  }
  for (const list of LISTS) draft.append(`firewall.${list}`, ...network.get(list).items().flatMap(convertRule));

  const nodePorts = network.get("nodePortIngressRuleCidrBlocks");
  convertRanges(draft, "firewall.nodePortCidrs", nodePorts);
  if (draft.list("firewall.nodePortCidrs").every((range) => range.includes(":"))) {
    draft.note("Cluster API opened NodePorts to 0.0.0.0/0. To keep them public, add that to firewall.nodePortCidrs.");
  }
  convertApiSources(draft, balancer.get("ingressRules"));
}

function parseTraffic(rule: Setting): Traffic {
  const protocol = rule.get("protocol").text();
  const [fromPort, toPort] = [rule.get("fromPort").number(), rule.get("toPort").number()];
  // Cluster API requires ports even for protocols that have none.
  const hasPorts = /^(tcp|udp|icmp(v6)?|58|1|6|17)$/i.test(protocol ?? "");
  return { description: rule.get("description").text(), protocol, ...(hasPorts && { fromPort, toPort }) };
}

function convertRule(rule: Setting): object[] {
  if (rule.get("natGatewaysIPsSource").flag()) return rule.skip(NAT) ?? [];
  const roles = rule.get("sourceSecurityGroupRoles");
  const isManagedRole = (role: string): boolean => role === "controlplane" || role === "node";
  const sources = {
    cidrBlocks: parseRanges(rule.get("cidrBlocks")),
    ipv6CidrBlocks: parseRanges(rule.get("ipv6CidrBlocks")),
    sourceSecurityGroupIds: rule.get("sourceSecurityGroupIds").texts(),
    sourceSecurityGroupRoles: roles.texts().filter(isManagedRole),
  };
  for (const role of roles.texts().filter((role) => !isManagedRole(role))) {
    roles.note(
      `${quoteValue(role)} is omitted: Hawser manages no such security group; name yours in sourceSecurityGroupIds`,
    );
  }
  if (Object.values(sources).some((list) => list.length > 0)) return [{ ...parseTraffic(rule), ...sources }];
  if (Object.keys(sources).some((key) => rule.get(key).isSet))
    return rule.skip("the rule has no supported source") ?? [];
  return [{ ...parseTraffic(rule), sourceSecurityGroupRoles: ["controlplane"] }];
}

function convertApiSources(draft: Draft, rules: Setting): void {
  if (!rules.isSet) {
    draft.note(
      "Cluster API allowed any source to reach the API; Hawser allows the VPC. Add other sources to firewall.apiCidrs.",
    );
  }
  for (const rule of rules.items()) {
    const { protocol, fromPort = 0, toPort = 0 } = parseTraffic(rule);
    const ranges = ["cidrBlocks", "ipv6CidrBlocks"].flatMap((key) => parseRanges(rule.get(key)));
    const isApi =
      protocol === "-1" || (protocol === "tcp" && [PORTS.api, 443].some((port) => fromPort <= port && port <= toPort));
    if (!isApi) rule.skip("the rule is for a load balancer listener, and Hawser creates no load balancer");
    else if (rule.get("natGatewaysIPsSource").flag()) rule.skip(NAT);
    else if (ranges.length === 0) rule.skip("firewall.apiCidrs takes only ranges; nodes can always reach the API");
    else {
      draft.append("firewall.apiCidrs", ...ranges);
      const defaultRoute = ranges.find((range) => range.endsWith("/0"));
      if (defaultRoute) rule.note(`the API port is open to ${defaultRoute}; narrow firewall.apiCidrs if you can`);
    }
  }
}
