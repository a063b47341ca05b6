import * as z from "zod";
import { field, parsed } from "../field.ts";
import { parseImage } from "../fields/artifacts.ts";
import type { PluginOptions } from "./plugin.ts";

const settings = z.strictObject({
  policyEngine: field(z.enum(["built-in", "kube-router"]).default("built-in"), {
    description: "What enforces NetworkPolicy: Hawser's agent, or kube-router in firewall-only mode.",
    example: "kube-router",
  }),
  kubeRouterImage: field(parsed("image", parseImage).optional(), {
    description: "Replaces the image of kube-router.",
    example: "registry.example.org/kube-router:v2.11.1",
  }),
});

export const mesh = {
  backends: { vxlan: { port: 8472, vni: 1 }, wireguard: { port: 51820 }, "host-gw": {} },
  settings: field(settings.optional(), {
    description: "What is particular to the built-in network.",
    example: { policyEngine: "kube-router" },
  }),
} satisfies PluginOptions;
