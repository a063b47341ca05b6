import * as z from "zod";
import { field } from "../field.ts";
import { matching } from "../types.ts";

const namespace = matching(
  "namespace",
  /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/,
  "Use up to 63 lower-case letters, digits and hyphens.",
);

export const profile = field(z.enum(["default", "cis"]).default("default"), {
  description: "`cis` hardens the cluster after the CIS Kubernetes Benchmark. It needs a plugin that enforces policy.",
  example: "cis",
});

const settings = z.strictObject({
  monitoringNamespaces: field(z.array(namespace).max(100).prefault([]), {
    description: "Namespaces whose pods may scrape the metrics of CoreDNS and the ingress controller.",
    example: ["monitoring"],
  }),
});

export const cis = field(settings.prefault({}), {
  description: "Settings that apply under `profile: cis`.",
  example: { monitoringNamespaces: ["monitoring"] },
});
