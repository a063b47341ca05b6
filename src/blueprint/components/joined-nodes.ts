/** A manually joined node has no SSH session, so DaemonSets install its load balancer and agent. */
import { gzipSync } from "node:zlib";
import type { V1PodSpec } from "@kubernetes/client-node";
import { mapValues } from "es-toolkit";
import { buildDownloadAccess } from "../../artifacts/access.ts";
import { getHostArtifact, getPinnedImage } from "../../artifacts/catalog.ts";
import type { Spec } from "../../spec/index.ts";
import type { KubeObject, ObjectRef } from "../../util/kube-object.ts";
import { formatDownloadResponse, getBootstrapArguments } from "../bootstrap.ts";
import { getApiEndpoint } from "../endpoint.ts";
import {
  buildConfigMap,
  buildNodeDaemonPodSpec,
  buildRestartAnnotations,
  LINUX,
  MANAGED_LABEL,
  SYSTEM_NAMESPACE,
} from "../objects.ts";
import type { MeshContext } from "../plugins/mesh/names.ts";
import type { Component, Context, Facts } from "../types.ts";
import { AGENT_ACCOUNTS } from "./agent.ts";
import { buildBalancerConfig, buildBalancerPodSpec } from "./balancer.ts";

const JOINED_NODE_DAEMON_SETS = { balancer: "hawser-joined-balancer", agent: "hawser-joined-agent" };

/** The agent's configuration on a manually joined node. It discovers the rest from the host and its Node. */
export interface JoinConfig {
  server: string;
  spec: MeshContext["spec"];
  podMtu: number;
}

/** Runs bootstrap.sh on the host and responds to its requests, as an operator's session does. */
const START_AGENT = `set -eu
export HAWSER_TOKEN="$(cat /var/run/secrets/kubernetes.io/serviceaccount/token)" HAWSER_JOIN="$(cat /config/join.json)"
mkfifo /tmp/responses
chroot /host /bin/sh -c "$(cat /config/bootstrap.sh)" hawser "$@" </tmp/responses | while read -r _ request machine _; do
  case $request in
  runtime) cat "/config/runtime-$machine" ;;
  agent) zcat /config/agent.gz | wc -c; zcat /config/agent.gz ;;
  esac
done >/tmp/responses
exit 1
`;

export function isForJoinedNodes({ metadata }: ObjectRef): boolean {
  return metadata.namespace === SYSTEM_NAMESPACE && Object.values(JOINED_NODE_DAEMON_SETS).includes(metadata.name);
}

/** Clearing `joinCidrs` after a join must not remove that node's network. */
export function servesJoinedNodes(spec: Spec, facts: Facts): boolean {
  return spec.firewall.joinCidrs.length > 0 || Boolean(facts.hasJoinedNodes);
}

export const joinedNodes: Component = {
  objects(context) {
    const { spec, facts } = context;
    if (!servesJoinedNodes(spec, facts)) return [];
    return [
      ...(spec.kubernetes.endpoint ? [] : buildBalancerObjects(context)),
      ...(spec.network.plugin === "mesh" ? buildAgentObjects(context) : []),
    ];
  },
};

function buildDaemonSet(name: string, configuration: unknown, pod: V1PodSpec): KubeObject {
  const labels = { "k8s-app": name };
  const nodeSelectorTerms = [{ matchExpressions: [{ key: MANAGED_LABEL, operator: "DoesNotExist" }] }];
  const placement = {
    nodeSelector: LINUX,
    tolerations: [{ operator: "Exists" }],
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
  };
  const metadata = { labels, annotations: buildRestartAnnotations(JSON.stringify(configuration)) };
  return {
    apiVersion: "apps/v1",
    kind: "DaemonSet",
    metadata: { name, namespace: SYSTEM_NAMESPACE, labels },
    spec: { selector: { matchLabels: labels }, template: { metadata, spec: { ...pod, ...placement } } },
  };
}

function buildBalancerObjects(context: Context): KubeObject[] {
  const name = JOINED_NODE_DAEMON_SETS.balancer;
  const data = { "haproxy.cfg": buildBalancerConfig(context, { name: "", controlPlane: false }) };
  const pod = buildBalancerPodSpec(getPinnedImage(context.spec, "haproxy"), { configMap: { name } });
  return [buildConfigMap(name, data), buildDaemonSet(name, data, { ...pod, automountServiceAccountToken: false })];
}

function buildAgentObjects({ spec, facts, podMtu }: Context): KubeObject[] {
  const name = JOINED_NODE_DAEMON_SETS.agent;
  const { agent = Buffer.alloc(0), agentSum = "", script = "" } = facts.loadAgentPackage?.() ?? {};
  const config: JoinConfig = {
    server: `https://${getApiEndpoint(spec)}`,
    spec: { network: spec.network, overrides: { kubeProxy: spec.overrides.kubeProxy } },
    podMtu,
  };
  const runtimes = { x86_64: getHostArtifact(spec, "node", "amd64"), aarch64: getHostArtifact(spec, "node", "arm64") };
  const files = {
    "join.json": JSON.stringify(config),
    "bootstrap.sh": script,
    "agent.gz": gzipSync(agent),
    "runtime-x86_64": formatDownloadResponse(runtimes.x86_64, buildDownloadAccess(spec, facts)),
    "runtime-aarch64": formatDownloadResponse(runtimes.aarch64, buildDownloadAccess(spec, facts)),
  };
  const args = getBootstrapArguments({ agentSum, version: runtimes.x86_64.version, isExact: false, mode: "join" });
  const pod: V1PodSpec = {
    ...buildNodeDaemonPodSpec(AGENT_ACCOUNTS.worker),
    terminationGracePeriodSeconds: 1,
    containers: [
      {
        name: "agent",
        image: getPinnedImage(spec, "probe"),
        command: ["sh", "-c", START_AGENT, "start-agent", ...args],
        env: [{ name: "HAWSER_NODE", valueFrom: { fieldRef: { apiVersion: "v1", fieldPath: "spec.nodeName" } } }],
        resources: { requests: { cpu: "50m", memory: "64Mi" } },
        securityContext: { privileged: true },
        volumeMounts: [
          { name: "config", mountPath: "/config", readOnly: true },
          { name: "host", mountPath: "/host", mountPropagation: "HostToContainer" },
        ],
      },
    ],
    volumes: [
      { name: "config", secret: { secretName: name } },
      { name: "host", hostPath: { path: "/" } },
    ],
  };
  // A Secret, since the download settings may hold a proxy's password.
  const data = mapValues(files, (content) => Buffer.from(content).toString("base64"));
  return [
    { apiVersion: "v1", kind: "Secret", metadata: { name, namespace: SYSTEM_NAMESPACE }, data },
    buildDaemonSet(name, [config, script], pod),
  ];
}
