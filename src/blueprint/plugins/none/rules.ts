import type { Issue } from "../../../spec/problem.ts";
import type { Spec } from "../../../spec/schema.ts";

export function* checkExternalPlugin({ network }: Spec): Iterable<Issue> {
  if (!network.none) return;
  const names = new Set<string>();
  for (const [index, { name, protocol, fromPort, toPort }] of network.none.flows.entries()) {
    const getFlowPath = (key: string): Issue["path"] => ["network", "none", "flows", index, key];
    const uses = [getFlowPath("protocol"), getFlowPath("fromPort")];
    const hasPorts = protocol === "tcp" || protocol === "udp";
    if (names.has(name))
      yield { path: getFlowPath("name"), message: `two flows are named ${name}`, fix: "Rename one." };
    names.add(name);
    if (hasPorts && !fromPort) {
      yield { path: getFlowPath("fromPort"), message: `${protocol} needs a port`, fix: "Add fromPort.", uses };
    } else if (!hasPorts && (fromPort || toPort)) {
      yield {
        path: getFlowPath("fromPort"),
        message: `protocol ${protocol} takes no ports`,
        fix: "Remove them, or use tcp or udp.",
        uses,
      };
    } else if (fromPort && toPort && toPort < fromPort) {
      yield { path: getFlowPath("toPort"), message: `${toPort} is below fromPort`, fix: "Swap the two.", uses };
    }
  }
  if (names.size === 0) {
    const message = "no flows are declared, so a firewall may block your plugin's traffic";
    yield { severity: "warning", path: ["network", "none", "flows"], message, fix: "List its ports and protocols." };
  }
}
