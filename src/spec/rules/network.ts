import { getFamily, IPV6_MIN_MTU } from "../../util/address.ts";
import { getBackendOptions, listBackends, PLUGIN_NAMES } from "../plugins/index.ts";
import type { Issue } from "../problem.ts";
import type { Spec } from "../schema.ts";
import type { Rule } from "./rule.ts";

const PLUGIN = ["network", "plugin"];
const BACKEND = ["network", "backend"];

function* checkPluginOptions({ network }: Spec): Iterable<Issue> {
  const { plugin, backend } = network;
  for (const other of PLUGIN_NAMES.filter((name) => name !== plugin && name in network)) {
    const message = `these settings are for ${other}, but the plugin is ${plugin}`;
    yield { path: ["network", other], message, fix: `Remove them, or set \`plugin: ${other}\`.`, uses: [PLUGIN] };
  }
  const backends = listBackends(plugin);
  if (backend && !backends.includes(backend)) {
    const fix = backends.length > 0 ? `Use one of ${backends.join(", ")}.` : "Remove it.";
    yield { path: BACKEND, message: `${plugin} has no ${backend} backend`, fix, uses: [PLUGIN] };
    return;
  }
  for (const option of ["port", "vni"] as const) {
    if (network[option] === undefined || option in getBackendOptions(plugin, backend)) continue;
    const supportingBackends = backends.filter((other) => option in getBackendOptions(plugin, other));
    yield {
      path: ["network", option],
      message: `${[plugin, backend].filter(Boolean).join(" with ")} has no ${option}, so ${network[option]} would do nothing`,
      fix:
        supportingBackends.length > 0
          ? `Remove it, or use the ${supportingBackends.join(" or ")} backend.`
          : "Remove it.",
      uses: [PLUGIN, BACKEND],
    };
  }
}

function* checkInterfaceAndMtu({ network }: Spec): Iterable<Issue> {
  if (network.interface && network.interfaceRegex) {
    const message = `the interface is already named as ${network.interface}`;
    yield { path: ["network", "interfaceRegex"], message, fix: "Keep either interface or interfaceRegex." };
  }
  if (network.mtu !== "auto" && network.mtu < IPV6_MIN_MTU && network.podCidrs.map(getFamily).includes(6)) {
    const message = `IPv6 does not run on an MTU of ${network.mtu}`;
    yield { path: ["network", "mtu"], message, fix: `Use ${IPV6_MIN_MTU} or more.` };
  }
}

export const networkRules: Rule[] = [checkPluginOptions, checkInterfaceAndMtu];
