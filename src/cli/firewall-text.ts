import { formatTraffic } from "../aws/groups.ts";
import type { SecurityGroup } from "../aws/security-groups.ts";
import { FLOW_HEADINGS, formatFlowRow } from "../blueprint/port-table.ts";
import type { Flow } from "../firewall/flow.ts";
import { formatTable } from "./table.ts";

export function formatFirewall({ flows, securityGroups }: { flows: Flow[]; securityGroups: SecurityGroup[] }): string {
  const groups = securityGroups.map(({ name, rules }) =>
    [
      `Security group ${name}`,
      formatTable(rules.map((rule) => ["", formatTraffic(rule), rule.source, rule.description])),
    ].join("\n"),
  );
  return [
    formatTable([FLOW_HEADINGS.map((heading) => heading.toUpperCase()), ...flows.map(formatFlowRow)]),
    ...groups,
  ].join("\n\n");
}
