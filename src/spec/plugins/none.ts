import * as z from "zod";
import { field } from "../field.ts";
import { matching, port } from "../types.ts";
import { SERVICE_RULES } from "./fields.ts";
import type { PluginOptions } from "./plugin.ts";

const flow = z.strictObject({
  name: field(
    matching("flow name", /^[a-z\d][a-z\d-]{0,30}$/, "Use up to 31 lower-case letters, digits and hyphens."),
    {
      description: "Names it in firewall rules and findings.",
      example: "geneve",
    },
  ),
  protocol: field(z.union([z.enum(["tcp", "udp", "icmp", "all"]), z.int().min(1).max(255)]), {
    description: "A protocol by name, or its IP number.",
    example: "udp",
  }),
  fromPort: field(port().optional(), { description: "For tcp and udp, the first destination port.", example: 6081 }),
  toPort: field(port().optional(), { description: "The last one.", example: 6082, derived: "fromPort" }),
  from: field(
    z
      .array(z.enum(["nodes", "control-planes", "workers", "pods"]))
      .min(1)
      .prefault(["nodes"]),
    {
      description: "Who sends it.",
      example: ["workers"],
    },
  ),
  to: field(z.enum(["nodes", "control-planes", "workers"]).default("nodes"), {
    description: "Who receives it.",
    example: "control-planes",
  }),
});

const settings = z.strictObject({
  flows: field(z.array(flow).max(100).prefault([]), {
    description: "What your plugin sends between nodes. Firewalls admit it, and probes test it.",
    example: [{ name: "geneve", protocol: "udp", fromPort: 6081 }],
  }),
  overhead: field(z.int().min(0).max(500).default(0), {
    description: "The bytes that its tunnel adds to a packet; 0 if it routes pod traffic as it is.",
    example: 50,
  }),
  enforcesPolicy: field(z.boolean().default(false), {
    description: "Whether it enforces NetworkPolicy.",
    example: true,
  }),
  replacesKubeProxy: field(z.boolean().default(false), {
    description: "Whether it serves Services, so that kube-proxy is not installed.",
    example: true,
  }),
});

export const none = {
  backends: {},
  fixed: { replacesKubeProxy: SERVICE_RULES },
  policySwitch: "enforcesPolicy",
  settings: field(settings.optional(), {
    description: "Describes a plugin that you install yourself.",
    example: { overhead: 50 },
  }),
} satisfies PluginOptions;
