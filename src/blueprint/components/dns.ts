import type { V1DeploymentSpec, V1ServiceSpec } from "@kubernetes/client-node";
import { getPinnedImage } from "../../artifacts/catalog.ts";
import { DNS_TOLERATIONS } from "../../spec/labels.ts";
import { joinLines } from "../../util/formats.ts";
import {
  buildMountedConfigMap,
  buildReadRule,
  buildRestartAnnotations,
  buildRestrictedContext,
  buildRoleAndBinding,
  buildServiceAccount,
  LINUX,
  QUICK_FAILOVER,
  SYSTEM_NAMESPACE,
  toAccountSubject,
} from "../objects.ts";
import type { Component, Context } from "../types.ts";

const NAME = "coredns";
export const DNS_LABELS = { "k8s-app": "kube-dns" };
export const DNS_PORTS = [
  { name: "dns", port: 53, protocol: "UDP" },
  { name: "dns-tcp", port: 53, protocol: "TCP" },
  { name: "metrics", port: 9153, protocol: "TCP" },
];
const HEALTH_PORT = 8080;
const READY_PORT = 8181;

export const dns: Component = {
  host: ({ spec }) => ({ images: [getPinnedImage(spec, "coredns")] }),

  objects(context) {
    const metadata = { name: NAME, namespace: SYSTEM_NAMESPACE, labels: DNS_LABELS };
    const rules = [
      buildReadRule("", "endpoints", "services", "pods", "namespaces"),
      buildReadRule("discovery.k8s.io", "endpointslices"),
    ];
    const service: V1ServiceSpec = { clusterIP: context.spec.dns.address, selector: DNS_LABELS, ports: DNS_PORTS };
    return [
      buildServiceAccount(NAME),
      ...buildRoleAndBinding("system:coredns", rules, [toAccountSubject(NAME)]),
      ...buildMountedConfigMap(NAME, { Corefile: buildCorefile(context) }),
      { apiVersion: "v1", kind: "Service", metadata: { ...metadata, name: "kube-dns" }, spec: service },
      { apiVersion: "apps/v1", kind: "Deployment", metadata, spec: buildDeploymentSpec(context) },
      {
        apiVersion: "policy/v1",
        kind: "PodDisruptionBudget",
        metadata,
        spec: { maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow", selector: { matchLabels: DNS_LABELS } },
      },
    ];
  },
};

const REVERSE_ZONES = ["in-addr.arpa", "ip6.arpa"];
/** A short negative-cache TTL, so that a new Service resolves soon after a query that preceded it. */
const CACHE = ["    cache 30 {", "        denial 9984 5 1", "    }"];

function buildClusterPlugins(domain: string): string[] {
  return [
    `    ready :${READY_PORT}`,
    `    kubernetes ${domain} ${REVERSE_ZONES.join(" ")} {`,
    "        pods insecure",
    `        fallthrough ${REVERSE_ZONES.join(" ")}`,
    "        ttl 30",
    "    }",
  ];
}

/** A zone's block gets every query below it, so one that may contain the cluster's names must answer for those too. */
function buildZoneBlocks({ dns: { domain, zones } }: Context["spec"]): string[] {
  return Object.entries(zones).flatMap(([zone, resolvers]) => {
    const hasClusterNames = domain.endsWith(`.${zone}`) || /(^|\.)(in-addr|ip6)\.arpa$|^arpa$/.test(zone);
    return [
      `${zone}:53 {`,
      "    errors",
      ...(hasClusterNames ? buildClusterPlugins(domain) : []),
      "    prometheus :9153",
      `    forward . ${resolvers.join(" ")}`,
      ...CACHE,
      "}",
    ];
  });
}

function buildCorefile({ spec, nodes }: Context): string {
  const { domain, upstreams } = spec.dns;
  // CoreDNS does not start if it forwards to a file that lists no nameserver, as on an isolated network.
  const hasHostResolvers = nodes.every((node) => node.facts.resolvConf);
  const forward = upstreams.length > 0 ? upstreams.join(" ") : hasHostResolvers && "/etc/resolv.conf";
  return joinLines(
    ".:53 {",
    "    errors",
    `    health :${HEALTH_PORT} {`,
    "        lameduck 5s",
    "    }",
    ...buildClusterPlugins(domain),
    "    prometheus :9153",
    forward && `    forward . ${forward}`,
    ...CACHE,
    "    loop",
    "    reload",
    "    loadbalance",
    "}",
    ...buildZoneBlocks(spec),
  );
}

function buildDeploymentSpec({ spec, nodes }: Context): V1DeploymentSpec {
  const selector = { matchLabels: DNS_LABELS };
  const upstreams = [...spec.dns.upstreams, ...buildZoneBlocks(spec)].join();
  return {
    replicas: Math.min(spec.dns.replicas, nodes.length),
    selector,
    strategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable: 1, maxSurge: 0 } },
    template: {
      // Otherwise `reload` would apply new upstreams to every replica at once, with no approval and no rollback.
      metadata: { labels: DNS_LABELS, ...(upstreams && { annotations: buildRestartAnnotations(upstreams) }) },
      spec: {
        serviceAccountName: NAME,
        priorityClassName: "system-cluster-critical",
        dnsPolicy: "Default",
        nodeSelector: LINUX,
        tolerations: DNS_TOLERATIONS,
        affinity: {
          podAntiAffinity: {
            requiredDuringSchedulingIgnoredDuringExecution: [
              { labelSelector: selector, topologyKey: "kubernetes.io/hostname" },
            ],
          },
        },
        containers: [
          {
            name: NAME,
            image: getPinnedImage(spec, "coredns"),
            args: ["-conf", "/etc/coredns/Corefile"],
            env: QUICK_FAILOVER,
            ports: DNS_PORTS.map(({ name, port, protocol }) => ({ name, containerPort: port, protocol })),
            resources: { requests: { cpu: "100m", memory: "70Mi" }, limits: { memory: "512Mi" } },
            livenessProbe: {
              httpGet: { path: "/health", port: HEALTH_PORT },
              initialDelaySeconds: 60,
              timeoutSeconds: 5,
            },
            readinessProbe: { httpGet: { path: "/ready", port: READY_PORT }, periodSeconds: 1, failureThreshold: 10 },
            securityContext: buildRestrictedContext(65532, "NET_BIND_SERVICE"),
            volumeMounts: [{ name: "config", mountPath: "/etc/coredns", readOnly: true }],
          },
        ],
        securityContext: { sysctls: [{ name: "net.ipv4.ip_unprivileged_port_start", value: "53" }] },
        volumes: [{ name: "config", configMap: { name: NAME } }],
      },
    },
  };
}
