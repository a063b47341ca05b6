import { isWindows } from "../../../spec/fields/nodes.ts";
import { CALICO_VXLAN } from "../../../spec/plugins/calico.ts";
import type { Issue } from "../../../spec/problem.ts";
import type { Spec } from "../../../spec/schema.ts";
import { getFamily, getPrefixLength } from "../../../util/address.ts";

export function* checkCalico({ network, nodes }: Spec): Iterable<Issue> {
  if (!network.calico) return;
  const { backend, podCidrs, port, calico: settings } = network;
  const backendPath = ["network", "backend"];
  const createBaseIssue = (key: string): Pick<Issue, "path" | "uses"> => ({
    path: ["network", "calico", key],
    uses: [backendPath],
  });
  if (backend === "ipip" && podCidrs.map(getFamily).includes(6)) {
    yield { path: backendPath, message: "IP-in-IP cannot carry IPv6", fix: "Use vxlan." };
  }
  if (settings.crossSubnet && backend !== "vxlan" && backend !== "ipip") {
    yield {
      ...createBaseIssue("crossSubnet"),
      message: `crossSubnet has no effect with backend ${backend}`,
      fix: "Remove it, or use vxlan or ipip.",
    };
  } else if (settings.crossSubnet && nodes.some(isWindows)) {
    yield { ...createBaseIssue("crossSubnet"), message: "Windows nodes tunnel all pod traffic", fix: "Remove it." };
  }
  if (settings.asNumber && backend !== "bgp" && backend !== "ipip") {
    yield { ...createBaseIssue("asNumber"), message: `${backend} runs no BGP`, fix: "Remove it, or use bgp or ipip." };
  }
  if (backend === "wireguard" && [CALICO_VXLAN.port - 1, CALICO_VXLAN.port, 65535].includes(port ?? 0)) {
    const message = `WireGuard takes this port and the next, and VXLAN ${CALICO_VXLAN.port}`;
    yield { path: ["network", "port"], message, fix: "Use another port." };
  }
  for (const cidr of podCidrs) {
    const key = getFamily(cidr) === 4 ? "blockSize" : "blockSizeV6";
    if (settings[key] >= getPrefixLength(cidr)) continue;
    yield {
      ...createBaseIssue(key),
      message: `a /${settings[key]} does not fit in ${cidr}`,
      fix: "Use a longer prefix.",
    };
  }
}
