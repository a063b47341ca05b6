import type { V1Container, V1DaemonSetSpec, V1SecurityContext, V1Volume } from "@kubernetes/client-node";
import { getPinnedImage } from "../../../artifacts/catalog.ts";
import type { IngressSpec } from "../../../spec/fields/ingress.ts";
import type { Spec } from "../../../spec/index.ts";
import { buildRestrictedContext, LINUX, QUICK_FAILOVER } from "../../objects.ts";
import {
  buildTraefikArguments,
  CERTIFICATE_DIRECTORY,
  ENTRY_POINTS,
  getListeningPorts,
  INGRESS_LABELS,
  NAME,
} from "./traefik.ts";

const USER = 65532;
const FIRST_UNPRIVILEGED_PORT = 1024;

export function buildDaemonSet(spec: Spec): V1DaemonSetSpec {
  const { mode, nodeSelector } = spec.ingress;
  const hasNodeSelector = Object.keys(nodeSelector).length > 0;
  return {
    selector: { matchLabels: INGRESS_LABELS },
    // A second pod on a node could not bind the same host ports.
    updateStrategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable: "10%", maxSurge: 0 } },
    template: {
      metadata: { labels: INGRESS_LABELS },
      spec: {
        serviceAccountName: NAME,
        priorityClassName: "system-cluster-critical",
        ...(mode === "hostNetwork" && { hostNetwork: true, dnsPolicy: "ClusterFirstWithHostNet" }),
        nodeSelector: { ...nodeSelector, ...LINUX },
        ...(hasNodeSelector && {
          tolerations: ["NoSchedule", "NoExecute"].map((effect) => ({ operator: "Exists", effect })),
        }),
        ...(mode !== "hostNetwork" &&
          hasPrivilegedPort(spec.ingress) && {
            securityContext: { sysctls: [{ name: "net.ipv4.ip_unprivileged_port_start", value: "0" }] },
          }),
        containers: [buildContainer(spec)],
        volumes: [{ name: "tmp", emptyDir: {} }, ...buildCertificateVolumes(spec.ingress)],
      },
    },
  };
}

function buildContainer(spec: Spec): V1Container {
  const { mode, httpPort, httpsPort, tls } = spec.ingress;
  const ports = getListeningPorts(spec.ingress);
  const getHostPortField = (hostPort: number): { hostPort?: number } => (mode === "overlay" ? {} : { hostPort });
  const httpGet = { path: "/ping", port: ports.metrics };
  return {
    name: NAME,
    image: getPinnedImage(spec, "traefik"),
    args: buildTraefikArguments(spec.ingress),
    env: QUICK_FAILOVER,
    ports: [
      { name: ENTRY_POINTS.http, protocol: "TCP", containerPort: ports.http, ...getHostPortField(httpPort) },
      { name: ENTRY_POINTS.https, protocol: "TCP", containerPort: ports.https, ...getHostPortField(httpsPort) },
      { name: ENTRY_POINTS.metrics, protocol: "TCP", containerPort: ports.metrics },
    ],
    resources: { requests: { cpu: "100m", memory: "64Mi" } },
    readinessProbe: { httpGet, periodSeconds: 1, failureThreshold: 5 },
    livenessProbe: { httpGet, initialDelaySeconds: 30, timeoutSeconds: 5 },
    securityContext: buildSecurityContext(spec.ingress),
    volumeMounts: [
      { name: "tmp", mountPath: "/tmp" },
      ...(tls.defaultSecret ? [{ name: "certificate", mountPath: CERTIFICATE_DIRECTORY, readOnly: true }] : []),
    ],
  };
}

function hasPrivilegedPort(ingress: IngressSpec): boolean {
  return Object.values(getListeningPorts(ingress)).some((port) => port < FIRST_UNPRIVILEGED_PORT);
}

/** Only root retains an added capability, and on the host's network ip_unprivileged_port_start would be the host's. */
function buildSecurityContext(ingress: IngressSpec): V1SecurityContext {
  if (ingress.mode !== "hostNetwork" || !hasPrivilegedPort(ingress)) return buildRestrictedContext(USER);
  return { ...buildRestrictedContext(0, "NET_BIND_SERVICE"), runAsNonRoot: false };
}

/** The Secret is optional, since it can be created only after the cluster exists. */
function buildCertificateVolumes({ tls }: IngressSpec): V1Volume[] {
  if (!tls.defaultSecret) return [];
  const items = ["tls.crt", "tls.key"].map((key) => ({ key, path: key }));
  const sources = [{ configMap: { name: NAME } }, { secret: { name: tls.defaultSecret, items, optional: true } }];
  return [{ name: "certificate", projected: { sources } }];
}
