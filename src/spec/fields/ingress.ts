import * as z from "zod";
import { field, parsed } from "../field.ts";
import { parseLabelKey, parseLabelValue } from "../labels.ts";
import { parseDnsName } from "../syntax.ts";
import { flagValue, ipAddress, matching, port } from "../types.ts";

const flagName = matching("flag name", /^[a-z][\w.[\]-]*$/i, "Write it without the leading dashes, as log.level.");

const tls = z.strictObject({
  defaultSecret: field(parsed("Secret name", parseDnsName).optional(), {
    description: "A TLS Secret in `kube-system`, served for hosts whose Ingress names none.",
    example: "wildcard-tls",
    derived: "a self-signed certificate",
  }),
  redirect: field(z.boolean().default(false), {
    description: "Responds to every HTTP request with a redirect to HTTPS.",
    example: true,
  }),
});

const settings = z.strictObject({
  controller: field(z.enum(["traefik", "none"]).default("traefik"), {
    description: "The ingress controller. `none` installs none.",
    example: "none",
  }),
  mode: field(z.enum(["hostPort", "hostNetwork", "overlay"]).default("hostPort"), {
    description:
      "`hostPort` forwards two ports of each node to a pod; `hostNetwork` listens on the node itself; `overlay` has only a Service.",
    example: "overlay",
  }),
  httpPort: field(port().default(80), {
    description: "The port for HTTP: on the Service, and on the nodes unless the mode is `overlay`.",
    example: 8080,
  }),
  httpsPort: field(port().default(443), { description: "The same for HTTPS.", example: 8443 }),
  serviceType: field(z.enum(["ClusterIP", "NodePort", "LoadBalancer"]).default("ClusterIP"), {
    description: "The type of the controller's Service. `LoadBalancer` needs `loadBalancer.addresses` or a provider.",
    example: "NodePort",
  }),
  addresses: field(z.array(ipAddress()).prefault([]), {
    description:
      "With `serviceType: LoadBalancer`: its address in `loadBalancer.addresses`, one of each family at most.",
    example: ["198.51.100.200"],
  }),
  nodeSelector: field(z.record(parsed("label key", parseLabelKey), parsed("text", parseLabelValue)).prefault({}), {
    description: "Runs the controller on the nodes with these labels, tainted or not. When empty: on untainted nodes.",
    example: { "example.org/edge": "true" },
  }),
  defaultClass: field(z.boolean().default(true), {
    description: "Makes `traefik` the class of each new Ingress that names none.",
    example: false,
  }),
  nginxClass: field(z.boolean().default(false), {
    description: "Also serves the class `nginx`, with most of ingress-nginx's annotations.",
    example: true,
  }),
  gatewayApi: field(z.boolean().default(false), {
    description: "Also serves the Gateway API: its CRDs, the class `traefik` and the Gateway `kube-system/traefik`.",
    example: true,
  }),
  tls: field(tls.prefault({}), { description: "HTTPS settings for all Ingresses.", example: { redirect: true } }),
  extraArgs: field(z.record(flagName, flagValue()).prefault({}), {
    description: "Command-line flags for Traefik, named without dashes.",
    example: { "log.level": "INFO" },
  }),
});

export type IngressSpec = z.output<typeof settings>;

export const ingress = field(settings.prefault({}), {
  description: "The ingress controller, which brings HTTP and HTTPS to Services.",
  example: { mode: "hostNetwork" },
});
