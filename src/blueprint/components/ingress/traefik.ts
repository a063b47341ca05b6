/** Traefik's own configuration. */
import { mapKeys } from "es-toolkit";
import type { IngressSpec } from "../../../spec/fields/ingress.ts";
import { PORTS } from "../../../spec/ports.ts";
import { toYaml } from "../../../util/formats.ts";
import { SYSTEM_NAMESPACE } from "../../objects.ts";

export const NAME = "traefik";
/** More specific than the name label alone, which a user-installed Traefik would share. */
export const INGRESS_LABELS = { "app.kubernetes.io/name": NAME, "app.kubernetes.io/instance": "hawser" };
/** Also the names of the container's ports. The first two are those that Traefik's annotations usually name. */
export const ENTRY_POINTS = { http: "web", https: "websecure", metrics: "metrics" } as const;
export const CERTIFICATE_DIRECTORY = "/etc/default-certificate";

const POD_PORTS = { http: 8000, https: 8443 };

/** Returns Traefik's listening ports. A Gateway's listener is served only by an entry point with the same port. */
export function getListeningPorts({
  mode,
  gatewayApi,
  httpPort,
  httpsPort,
}: IngressSpec): Record<keyof typeof ENTRY_POINTS, number> {
  return {
    ...(mode === "hostNetwork" || gatewayApi ? { http: httpPort, https: httpsPort } : POD_PORTS),
    metrics: PORTS.ingressMetrics,
  };
}

export function buildTraefikArguments(ingress: IngressSpec): string[] {
  const { defaultClass, nginxClass, serviceType, tls } = ingress;
  const { http, https, metrics } = ENTRY_POINTS;
  const ports = getListeningPorts(ingress);
  const publishedService = serviceType !== "ClusterIP" && `${SYSTEM_NAMESPACE}/${NAME}`;
  const hasGatewayAddress = ingress.gatewayApi && serviceType === "LoadBalancer";
  const flags = {
    "global.checknewversion": "false",
    "global.sendanonymoususage": "false",
    [`entrypoints.${http}.address`]: `:${ports.http}`,
    [`entrypoints.${https}.address`]: `:${ports.https}`,
    [`entrypoints.${metrics}.address`]: `:${ports.metrics}`,
    // Without defaults, every Ingress would be served on the metrics port too.
    [`entrypoints.${http}.asdefault`]: "true",
    [`entrypoints.${https}.asdefault`]: "true",
    [`entrypoints.${https}.http.tls`]: "true",
    [`entrypoints.${http}.http.redirections.entrypoint.to`]: tls.redirect && `:${ingress.httpsPort}`,
    "ping.entrypoint": metrics,
    "metrics.prometheus.entrypoint": metrics,
    "providers.kubernetesingress.strictprefixmatching": "true",
    // Without `ingressclass`, Traefik also serves every Ingress that has none.
    "providers.kubernetesingress.ingressclass": !defaultClass && NAME,
    "providers.kubernetesingress.ingressendpoint.publishedservice": publishedService,
    "providers.kubernetesingressnginx.httpentrypoint": nginxClass && http,
    "providers.kubernetesingressnginx.httpsentrypoint": nginxClass && https,
    "providers.kubernetesingressnginx.publishservice": nginxClass && publishedService,
    "providers.kubernetesgateway": ingress.gatewayApi && "true",
    "providers.kubernetesgateway.statusaddress.service.name": hasGatewayAddress && NAME,
    "providers.kubernetesgateway.statusaddress.service.namespace": hasGatewayAddress && SYSTEM_NAMESPACE,
    "providers.file.directory": tls.defaultSecret && CERTIFICATE_DIRECTORY,
    ...mapKeys(ingress.extraArgs, (_, name) => name.toLowerCase()),
  };
  // The kubelet would expand $(NAME) in a user's value, and reads $$ as one dollar sign.
  return Object.entries(flags).flatMap(([name, value]) =>
    typeof value === "string" ? [`--${name}=${value.replaceAll("$", "$$$$")}`] : [],
  );
}

/** The file shares a directory with the Secret's files, so that Traefik detects certificate renewal. */
export function buildDefaultCertificateFile(): Record<string, string> {
  const defaultCertificate = {
    certFile: `${CERTIFICATE_DIRECTORY}/tls.crt`,
    keyFile: `${CERTIFICATE_DIRECTORY}/tls.key`,
  };
  return { "store.yaml": toYaml({ tls: { stores: { default: { defaultCertificate } } } }) };
}
