import * as z from "zod";
import { hasSafeNftables } from "../../catalog/index.ts";
import { getFamily } from "../../util/address.ts";
import { field, parsed } from "../field.ts";
import {
  BACKEND_NAMES,
  getBackendOptions,
  listBackends,
  PLUGIN_NAMES,
  PLUGINS,
  pluginBlocks,
} from "../plugins/index.ts";
import { quoteValue, rejectValue } from "../problem.ts";
import { parsePortRange } from "../syntax.ts";
import { cidr, matching, port } from "../types.ts";

export const DEFAULT_NODE_PREFIX = { 4: 24, 6: 64 } as const;

function normalizePortRange(text: string): string {
  const { from, to } = parsePortRange(text);
  return `${from}-${to}`;
}

function parsePattern(text: string): string {
  try {
    if (/^[!-~]{1,200}$/.test(text) && new RegExp(text)) return text;
  } catch {
    // Rejected below.
  }
  return rejectValue(
    `${quoteValue(text)} is not a regular expression for interface names`,
    "Write it as ^(eth|ens)[0-9]+$.",
  );
}

function describeDefaults(option: "port" | "vni"): string {
  const defaults = PLUGIN_NAMES.flatMap((plugin) =>
    listBackends(plugin).flatMap((backend) => {
      const value = getBackendOptions(plugin, backend)[option];
      return value === undefined ? [] : [`${value} for ${plugin} ${backend}`];
    }),
  );
  return defaults.join(", ");
}

const interfaceName = matching(
  "interface name",
  /^\w[\w.-]{0,14}$/,
  "Use up to 15 letters, digits, '_', '.' and '-'. For a pattern, use interfaceRegex.",
);

const settings = z.strictObject({
  plugin: field(z.enum(PLUGIN_NAMES).default("mesh"), {
    description: "The pod network. `mesh` is built in and needs no image.",
    example: "mesh",
  }),
  backend: field(z.enum(BACKEND_NAMES).optional(), {
    description: "How the plugin carries pod traffic between nodes.",
    example: "vxlan",
    derived: PLUGIN_NAMES.flatMap((name) =>
      listBackends(name)
        .slice(0, 1)
        .map((first) => `${first} for ${name}`),
    ).join(", "),
  }),
  podCidrs: field(z.array(cidr()).min(1).max(2).prefault(["10.244.0.0/16"]), {
    description: "The range of pod addresses; for dual-stack, one of each family. The first sets the primary family.",
    example: ["10.32.0.0/14"],
  }),
  serviceCidrs: field(z.array(cidr()).min(1).max(2).prefault(["10.96.0.0/12"]), {
    description: "The range of Service addresses, with the same families in the same order as `podCidrs`.",
    example: ["10.43.0.0/16"],
  }),
  nodePrefix: field(z.array(z.int().min(1).max(128)).max(2).optional(), {
    description:
      "The prefix length of each node's pod subnet, for each of `podCidrs`; at most 16 more than the range's.",
    example: [25],
    derived: `${DEFAULT_NODE_PREFIX[4]} for IPv4, ${DEFAULT_NODE_PREFIX[6]} for IPv6`,
  }),
  nodePortRange: field(parsed("port range", normalizePortRange).default("30000-32767"), {
    description: "The ports that NodePort Services may take.",
    example: "30000-30999",
  }),
  port: field(port().optional(), {
    description: "The UDP port of the tunnel between nodes.",
    example: 4789,
    derived: describeDefaults("port"),
  }),
  vni: field(
    z
      .int()
      .min(1)
      .max(2 ** 24 - 1)
      .optional(),
    {
      description: "The VXLAN network identifier.",
      example: 4096,
      derived: describeDefaults("vni"),
    },
  ),
  mtu: field(z.union([z.enum(["auto"]), z.int().min(576).max(65535)]).default("auto"), {
    description: "The MTU of pods. `auto` is the lowest MTU among the nodes' links, less the backend's overhead.",
    example: 1400,
  }),
  interface: field(interfaceName.optional(), {
    description: "The interface that carries traffic between nodes.",
    example: "eth1",
    derived: "the one that holds the node's internalAddress",
  }),
  interfaceRegex: field(parsed("regular expression", parsePattern).optional(), {
    description: "Picks that interface by a pattern, where its name differs between hosts.",
    example: "^(eth1|ens19)$",
  }),
  masquerade: field(z.boolean().default(true), {
    description: "Whether pod traffic that leaves the cluster takes its node's address.",
    example: false,
  }),
  kubeProxy: field(z.enum(["nftables", "iptables", "ipvs"]).optional(), {
    description: "The mode of kube-proxy. Kubernetes has deprecated `ipvs`.",
    example: "iptables",
    derived: "nftables; iptables for a cluster that is created on a release or a host where that mode can fail",
  }),
  ...pluginBlocks,
});

type ParsedNetwork = z.output<typeof settings>;

/** What can be derived from the section alone. */
export interface PartialNetwork extends ParsedNetwork {
  /** One for each of `podCidrs`. */
  nodePrefix: number[];
}

/** `backend`, `port` and `vni` are absent only where the plugin or backend has no such option. */
export interface NetworkSpec extends PartialNetwork {
  kubeProxy: NonNullable<ParsedNetwork["kubeProxy"]>;
}

function applySectionDefaults(input: ParsedNetwork): PartialNetwork {
  const backend = input.backend ?? listBackends(input.plugin)[0];
  const block = PLUGINS[input.plugin].settings?.safeParse({}).data;
  const prefixes = input.nodePrefix ?? [];
  const missing = input.podCidrs.slice(prefixes.length).map((range) => DEFAULT_NODE_PREFIX[getFamily(range)]);
  return {
    ...(backend ? { backend } : {}),
    ...(block ? { [input.plugin as string]: block } : {}),
    ...input,
    nodePrefix: [...prefixes, ...missing],
  };
}

/** Applies the defaults that depend on other sections: Windows needs another tunnel, and older releases another proxy. */
export function completeNetwork(network: PartialNetwork, hasWindows: boolean, kubernetesVersion: string): NetworkSpec {
  const { plugin, backend } = network;
  const windowsOptions = hasWindows && backend ? PLUGINS[plugin].windows?.[backend] : undefined;
  const kubeProxy = network.kubeProxy ?? (hasSafeNftables(kubernetesVersion) ? "nftables" : "iptables");
  return { ...getBackendOptions(plugin, backend), ...windowsOptions, ...network, kubeProxy };
}

export const network = field(settings.transform(applySectionDefaults).prefault({}), {
  description: "The pod network and the address ranges of the cluster.",
  example: { podCidrs: ["10.32.0.0/14"], port: 4789 },
});
