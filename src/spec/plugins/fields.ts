/** Fields that several plugins have. */
import * as z from "zod";
import { field } from "../field.ts";
import { matching } from "../types.ts";

export const SERVICE_RULES = "the rules that serve Services now would stay on every host, and go stale";

export const pullPolicy = (): z.ZodDefault<z.ZodEnum<{ [Policy in "IfNotPresent" | "Always" | "Never"]: Policy }>> =>
  field(z.enum(["IfNotPresent", "Always", "Never"]).default("IfNotPresent"), {
    description: "When the kubelet pulls the plugin's images.",
    example: "Always",
  });

export const quantity = (): z.ZodType<string, string> =>
  matching("quantity", /^\d+(\.\d+)?(m|[kMGT]|[KMGT]i)?$/, "Write it as Kubernetes does: 100m, 0.5 or 128Mi.");

export function rolloutBudget(defaultValue: number | string): z.ZodType<number | string, number | string | undefined> {
  const percentage = matching("percentage", /^(100|[1-9]\d?)%$/, "Give a count of nodes, or 1% to 100%.");
  return field(z.union([z.int().min(1), percentage]).default(defaultValue), {
    description: "How many nodes' plugin pods are replaced at once: a count or a percentage.",
    example: "10%",
  });
}
