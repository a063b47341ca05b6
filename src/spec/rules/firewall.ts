import { getFamily, getPrefixLength } from "../../util/address.ts";
import type { IngressRule } from "../fields/firewall.ts";
import type { Issue, Path } from "../problem.ts";
import type { Spec } from "../schema.ts";
import type { Rule } from "./rule.ts";

function* checkIngressRules({ firewall, aws }: Spec): Iterable<Issue> {
  for (const list of ["additionalNodeIngressRules", "additionalControlPlaneIngressRules"] as const) {
    for (const [index, rule] of firewall[list].entries()) {
      const path = ["firewall", list, index];
      for (const issue of [...checkPorts(rule, path), ...checkSources(rule, path, aws !== undefined)]) {
        yield { ...issue, uses: [path, ["aws"]] };
      }
    }
  }
}

function* checkPorts({ protocol, fromPort, toPort }: IngressRule, path: Path): Iterable<Issue> {
  if (protocol === "tcp" || protocol === "udp") {
    if (fromPort === undefined || fromPort < 0) {
      const fix = "Give fromPort. For every port, write fromPort: 0 and toPort: 65535.";
      yield { path: [...path, "fromPort"], message: `a ${protocol} rule needs a port`, fix };
    } else if (toPort !== undefined && toPort < fromPort) {
      const message = `the range ${fromPort} to ${toPort} ends before it starts`;
      yield { path: [...path, "toPort"], message, fix: "Leave toPort out for a single port." };
    }
  } else if (protocol === "icmp" || protocol === "58") {
    const [type = -1, code = -1] = [fromPort, toPort];
    if (type > 255 || code > 255 || (type < 0 && code >= 0)) {
      const fix = "For ICMP, fromPort is the type and toPort the code, each up to 255. Leave both out for all.";
      yield { path: [...path, "fromPort"], message: `ICMP has no type ${type} with code ${code}`, fix };
    }
  }
}

function* checkSources(rule: IngressRule, path: Path, isOnAws: boolean): Iterable<Issue> {
  const { cidrBlocks, ipv6CidrBlocks, sourceSecurityGroupIds, sourceSecurityGroupRoles } = rule;
  const families = { cidrBlocks: 4, ipv6CidrBlocks: 6 } as const;
  for (const [list, other] of [
    ["cidrBlocks", "ipv6CidrBlocks"],
    ["ipv6CidrBlocks", "cidrBlocks"],
  ] as const) {
    const mismatchedCidr = rule[list].find((range) => getFamily(range) !== families[list]);
    if (mismatchedCidr)
      yield {
        path: [...path, list],
        message: `${mismatchedCidr} is not IPv${families[list]}`,
        fix: `Put it in ${other}.`,
      };
  }
  if (sourceSecurityGroupIds.length > 0 && !isOnAws) {
    yield {
      severity: "warning",
      path: [...path, "sourceSecurityGroupIds"],
      message: "without `aws`, security groups admit nobody",
      fix: "Add an `aws` section, or name the sources in cidrBlocks.",
    };
  }
  if ([cidrBlocks, ipv6CidrBlocks, sourceSecurityGroupIds, sourceSecurityGroupRoles].every((list) => !list.length)) {
    const message = "the rule names no source, so it admits only the control planes, as in Cluster API";
    yield { severity: "warning", path, message, fix: "Add cidrBlocks or sourceSecurityGroupRoles." };
  }
}

function* checkInstanceIds({ nodes }: Spec): Iterable<Issue> {
  const owners = new Map<string, string>();
  for (const [index, { name, instanceId }] of nodes.entries()) {
    if (!instanceId) continue;
    const owner = owners.get(instanceId);
    if (!owner) owners.set(instanceId, name);
    else {
      const message = `${instanceId} is also the instance of ${owner}`;
      yield { path: ["nodes", index, "instanceId"], message, fix: "Give each node its own instance." };
    }
  }
}

function* checkUnrestrictedAccess({ firewall: { mode, joinCidrs, ...lists }, aws }: Spec): Iterable<Issue> {
  if (mode === "off" && !aws) {
    for (const key of (["apiCidrs", "nodePortCidrs"] as const).filter((key) => lists[key].length > 0)) {
      yield {
        severity: "warning",
        path: ["firewall", key],
        message: "the firewall is off, so these ranges restrict no traffic",
        fix: "Remove them, or use `mode: guard`.",
        uses: [["aws"]],
      };
    }
  }
  for (const [index, cidr] of joinCidrs.entries()) {
    if (getPrefixLength(cidr) > 0) continue;
    yield {
      severity: "warning",
      path: ["firewall", "joinCidrs", index],
      message: `${cidr} treats every address as a node, so any host can reach the node-to-node ports`,
      fix: "Name only the networks of the workers that you join by hand.",
    };
  }
}

export const firewallRules: Rule[] = [checkIngressRules, checkInstanceIds, checkUnrestrictedAccess];
