import type { V1Pod, V1PodSpec, V1Volume } from "@kubernetes/client-node";
import { getPinnedImage } from "../../artifacts/catalog.ts";
import { BALANCER, PATHS } from "../../protocol/paths.ts";
import { PORTS } from "../../spec/ports.ts";
import { joinHostPort } from "../../util/address.ts";
import { computeSha256 } from "../../util/checksum.ts";
import { joinLines } from "../../util/formats.ts";
import { LOCAL_ENDPOINT } from "../endpoint.ts";
import { buildRestrictedContext, SYSTEM_NAMESPACE } from "../objects.ts";
import type { ClusterNode, Component, Context } from "../types.ts";

/** The pod mounts the directory, since a file mount would not reflect a replaced file. */
const DIRECTORY = `${PATHS.config}/balancer`;

const ABSENT_BACKEND = [
  "# The kubelet calls the API before it starts each static pod. It tries a closed connection again for ten seconds,",
  "# and gives up at once on the plain 400 that this answers with.",
  "backend absent",
  "  mode http",
];

/** An HAProxy on every node, in front of all API servers, for clusters without an external load balancer. */
export const balancer: Component = {
  host(context, node) {
    if (context.spec.kubernetes.endpoint && !context.facts.retainsBalancer) return {};
    const image = getPinnedImage(context.spec, "haproxy");
    return {
      images: [image],
      files: [
        { path: `${DIRECTORY}/haproxy.cfg`, content: buildBalancerConfig(context, node), restarts: [BALANCER] },
        {
          path: `${PATHS.manifests}/${BALANCER}.yaml`,
          content: context.toSharedYaml(buildStaticPod(image)),
          mode: 0o600,
          startsPods: true,
        },
      ],
    };
  },
};

export function buildBalancerConfig(
  { controlPlanes }: Context,
  node: Pick<ClusterNode, "name" | "controlPlane">,
): string {
  // A control plane uses its local API server while that is healthy.
  const servers = controlPlanes.map(({ name, primaryAddress }) => {
    const role = node.controlPlane && name !== node.name ? " backup" : "";
    return `  server ${name} ${joinHostPort(primaryAddress, PORTS.api)}${role}`;
  });
  return joinLines(
    "global",
    "  maxconn 4000",
    "  nbthread 1",
    "# After a reload the old process checks no server, so its clients must move on.",
    "  hard-stop-after 2s",
    "defaults",
    "  mode tcp",
    "  timeout connect 2s",
    "  timeout check 5s",
    "  timeout client 4h",
    "  timeout server 4h",
    "  option srvtcpka",
    "frontend api",
    `  bind ${LOCAL_ENDPOINT}`,
    ...(node.controlPlane ? ["  use_backend absent if { nbsrv(ready) eq 0 } { nbsrv(starting) eq 0 }"] : []),
    "  use_backend starting if { nbsrv(ready) eq 0 }",
    "  default_backend ready",
    "backend ready",
    "  balance leastconn",
    "  retries 3",
    "  option redispatch 1",
    "  option httpchk GET /readyz",
    "  http-check expect status 200,401",
    "  default-server check check-ssl verify required ca-file /ca.crt inter 2s fastinter 500ms downinter 2s fall 3 rise 1 on-marked-down shutdown-sessions",
    ...servers,
    "backend starting",
    ...(node.controlPlane
      ? ["  retries 0", "  default-server check inter 1s downinter 100ms fall 1 rise 1"]
      : ["# Hold a client's connection: refused, it would back off for up to 30 s.", "  retries 8"]),
    ...servers.filter((server) => !server.endsWith(" backup")),
    ...(node.controlPlane ? ABSENT_BACKEND : []),
  );
}

function buildStaticPod(image: string): V1Pod {
  const spec = buildBalancerPodSpec(image, { hostPath: { path: DIRECTORY, type: "Directory" } });
  // A kubelet-generated UID changes with the kubelet version, so each upgrade would disconnect the node from the API.
  const uid = computeSha256(JSON.stringify(spec)).slice(0, 32);
  return { apiVersion: "v1", kind: "Pod", metadata: { name: BALANCER, namespace: SYSTEM_NAMESPACE, uid }, spec };
}

export function buildBalancerPodSpec(image: string, config: Omit<V1Volume, "name">): V1PodSpec {
  return {
    hostNetwork: true,
    priorityClassName: "system-node-critical",
    priority: 2_000_001_000,
    terminationGracePeriodSeconds: 1,
    containers: [
      {
        name: BALANCER,
        image,
        command: ["haproxy", "-W", "-db", "-f", "/config/haproxy.cfg"],
        resources: { requests: { cpu: "25m", memory: "32Mi" } },
        securityContext: buildRestrictedContext(99),
        volumeMounts: [
          { name: "config", mountPath: "/config", readOnly: true },
          { name: "ca", mountPath: "/ca.crt", readOnly: true },
        ],
      },
    ],
    volumes: [
      { name: "config", ...config },
      { name: "ca", hostPath: { path: PATHS.ca, type: "File" } },
    ],
  };
}
