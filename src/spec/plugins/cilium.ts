import * as z from "zod";
import { field } from "../field.ts";
import { patches } from "../fields/patches.ts";
import { freeForm, matching } from "../types.ts";
import { rolloutBudget, SERVICE_RULES } from "./fields.ts";
import type { PluginOptions } from "./plugin.ts";

const settings = z.strictObject({
  kubeProxyReplacement: field(z.boolean().default(false), {
    description: "Cilium serves Services itself, and kube-proxy is not installed.",
    example: true,
  }),
  subnetIds: field(z.array(matching("subnet ID", /^subnet-[\da-f]+$/, "Write it as subnet-0abc123.")).prefault([]), {
    description: "With eni, the VPC subnets from which pods get addresses. `podCidrs` must cover them.",
    example: ["subnet-0abc123"],
  }),
  maxUnavailable: rolloutBudget(2),
  values: field(freeForm().prefault({}), {
    description: "Chart values, laid over Hawser's. What has a field of its own is refused.",
    example: { hubble: { enabled: true } },
  }),
  patches: patches(),
});

export const cilium = {
  backends: { vxlan: { port: 8472 }, geneve: { port: 6081 }, native: {}, eni: {}, wireguard: {} },
  fixed: { kubeProxyReplacement: SERVICE_RULES },
  settings: field(settings.optional(), {
    description: "What is particular to Cilium.",
    example: { kubeProxyReplacement: true },
  }),
} satisfies PluginOptions;
