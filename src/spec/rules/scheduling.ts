import { isToleratedByDns, parseTaint } from "../labels.ts";
import type { Issue } from "../problem.ts";
import type { Spec } from "../schema.ts";
import type { Rule } from "./rule.ts";

function* checkDnsPlacement({ nodes }: Spec): Iterable<Issue> {
  const linuxNodes = nodes.filter(({ os }) => os !== "windows");
  if (linuxNodes.length === 0 || linuxNodes.some(({ taints }) => taints.map(parseTaint).every(isToleratedByDns)))
    return;
  yield {
    path: ["nodes"],
    message: "no node can run CoreDNS: every Linux node has a taint that it does not tolerate",
    fix: "On at least one node, remove the taints, make them PreferNoSchedule, or use the key CriticalAddonsOnly.",
    uses: nodes.map((_, index) => ["nodes", index, "taints"]),
  };
}

export const schedulingRules: Rule[] = [checkDnsPlacement];
