import * as z from "zod";
import { field } from "../field.ts";
import { patches } from "../fields/patches.ts";
import { rolloutBudget } from "./fields.ts";
import type { PluginOptions } from "./plugin.ts";
import { typhaField } from "./typha.ts";

export const CALICO_VXLAN = { port: 4789, vni: 4096 };

const FIXED_BLOCK_SIZE_REASON = "nodes keep the blocks of addresses that they have taken";

const settings = z.strictObject({
  crossSubnet: field(z.boolean().default(false), {
    description: "With vxlan or ipip, uses the tunnel only between nodes on different subnets.",
    example: true,
  }),
  asNumber: field(
    z
      .int()
      .min(1)
      .max(2 ** 32 - 1)
      .optional(),
    { description: "With bgp or ipip, the nodes' autonomous system.", example: 64513, derived: "64512" },
  ),
  blockSize: field(z.int().min(20).max(32).default(26), {
    description: "The prefix length of the blocks in which nodes take IPv4 addresses. It cannot change later.",
    example: 24,
  }),
  blockSizeV6: field(z.int().min(116).max(128).default(122), { description: "The same for IPv6.", example: 120 }),
  typha: typhaField(),
  maxUnavailable: rolloutBudget(1),
  patches: patches(),
});

export const calico = {
  backends: { vxlan: CALICO_VXLAN, ipip: {}, bgp: {}, wireguard: { port: 51820 } },
  windows: { vxlan: CALICO_VXLAN },
  fixed: { blockSize: FIXED_BLOCK_SIZE_REASON, blockSizeV6: FIXED_BLOCK_SIZE_REASON },
  settings: field(settings.optional(), { description: "What is particular to Calico.", example: { blockSize: 24 } }),
} satisfies PluginOptions;
