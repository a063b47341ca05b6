import * as z from "zod";
import { field, parsed } from "../field.ts";
import { parseImage } from "../fields/artifacts.ts";
import { pullPolicy, quantity, rolloutBudget } from "./fields.ts";
import type { PluginOptions } from "./plugin.ts";

const ARCHITECTURES = ["amd64", "arm64", "arm", "ppc64le", "s390x"] as const;

export const FLANNEL_BACKENDS = { vxlan: { port: 8472, vni: 1 }, "host-gw": {}, wireguard: { port: 51820 } };

const quantities = z.record(z.string(), quantity());

const resources = z.strictObject({
  requests: field(quantities.prefault({ cpu: "100m", memory: "50Mi" }), {
    description: "What is set aside for it.",
    example: { cpu: "150m", memory: "64Mi" },
  }),
  limits: field(quantities.prefault({}), { description: "What it may use at most.", example: { memory: "500Mi" } }),
});

const defineImage = (description: string, example: string): z.ZodOptional<z.ZodType<string, string>> =>
  field(parsed("image", parseImage).optional(), { description, example: `registry.example.org/${example}` });

const settings = z.strictObject({
  networkPolicy: field(z.boolean().default(true), {
    description: "Runs kube-network-policies. Without it, flannel accepts every NetworkPolicy and enforces none.",
    example: false,
  }),
  image: defineImage("Replaces the image of flanneld.", "flannel:v0.28.9"),
  cniImage: defineImage("Replaces the image that holds flannel's CNI plugin.", "flannel-cni-plugin:v1.9.1-flannel3"),
  policyImage: defineImage("Replaces the image of kube-network-policies.", "kube-network-policies:v1.0.0"),
  archTags: field(z.array(z.enum(ARCHITECTURES)).prefault([]), {
    description: "For an `image` tagged by architecture: each one listed gets a DaemonSet that runs TAG-ARCH.",
    example: ["amd64", "arm64"],
  }),
  imagePullPolicy: pullPolicy(),
  resources: field(resources.prefault({}), {
    description: "The resources of flanneld.",
    example: { limits: { memory: "500Mi" } },
  }),
  maxUnavailable: rolloutBudget("20%"),
});

export const flannel = {
  backends: FLANNEL_BACKENDS,
  windows: { vxlan: { port: 4789, vni: 4096 }, "host-gw": {} },
  policySwitch: "networkPolicy",
  settings: field(settings.optional(), {
    description: "What is particular to flannel.",
    example: { maxUnavailable: 1 },
  }),
} satisfies PluginOptions;
