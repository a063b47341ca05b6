/** Typha, which multiplexes the API watches of every Felix. Upstream has no manifest with it for VXLAN or canal. */
import type { V1DeploymentSpec, V1Probe, V1Toleration } from "@kubernetes/client-node";
import { uniq } from "es-toolkit";
import { toMirroredImage } from "../../../artifacts/catalog.ts";
import type { Flow } from "../../../firewall/flow.ts";
import type { Patch, Spec } from "../../../spec/index.ts";
import { DNS_TOLERATIONS, isToleratedByDns, parseTaint } from "../../../spec/labels.ts";
import { getTyphaMode } from "../../../spec/plugins/typha.ts";
import { getVersions } from "../../../spec/versions.ts";
import type { KubeObject } from "../../../util/kube-object.ts";
import { LINUX, SYSTEM_NAMESPACE } from "../../objects.ts";
import { applyPatches } from "../../patch.ts";
import type { Context } from "../../types.ts";
import { buildDirectApiEnvironment, createNodeFlow, requireSettings, toEnvVars } from "../parts.ts";
import { hasSingleBinary } from "./upstream.ts";

/** Felix and Typha look up the Service and its port by this name. */
const NAME = "calico-typha";
const LABELS = { "k8s-app": NAME };
const PORT = 5473;
const HEALTH_PORT = 9098;
const NODES_PER_REPLICA = 200;
const MIN_REPLICAS = 3;
/** Fewer nodes would hold one replica, and without it no Felix programs a new pod, including the health gate's. */
const MIN_UNTAINTED_NODES = 3;
/** Shorter than upstream's 300 s, which is a drain's whole default timeout. */
const SHUTDOWN_TIMEOUT_SECONDS = 60;
/** A node has these until Felix runs on it, and Felix waits for Typha. */
const STARTUP_TAINTS = ["node.kubernetes.io/not-ready", "node.kubernetes.io/network-unavailable"];
/** Not every taint, as upstream has it: an evicted replica would return to the cordoned node. */
const TOLERATIONS: V1Toleration[] = [
  ...DNS_TOLERATIONS,
  ...STARTUP_TAINTS.map((key) => ({ key, operator: "Exists", effect: "NoSchedule" })),
];

const isDeployed = (spec: Spec): boolean => getTyphaMode(spec) !== "disabled";

export const isTyphaPatch = ({ name }: Patch): boolean => name === NAME;

export function listTyphaFlows(spec: Spec): Flow[] {
  return isDeployed(spec) ? [createNodeFlow("tcp", PORT, "typha", "Felix's connections to Typha")] : [];
}

export function listTyphaImages(spec: Spec): string[] {
  return isDeployed(spec) ? [getTyphaImage(spec)] : [];
}

/** A literal value, not upstream's ConfigMap key, so that rolling the DaemonSet back also disconnects Felix. */
export function buildTyphaClientEnvironment(spec: Spec): Record<string, string> {
  return getTyphaMode(spec) === "enabled" ? { FELIX_TYPHAK8SSERVICENAME: NAME } : {};
}

export function buildTyphaObjects(context: Context): KubeObject[] {
  const { spec } = context;
  if (!isDeployed(spec)) return [];
  const metadata = { name: NAME, namespace: SYSTEM_NAMESPACE, labels: LABELS };
  const ports = [{ name: NAME, protocol: "TCP", port: PORT, targetPort: NAME }];
  const budget = { maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow", selector: { matchLabels: LABELS } };
  const objects = [
    { apiVersion: "v1", kind: "Service", metadata, spec: { selector: LABELS, ports } },
    { apiVersion: "apps/v1", kind: "Deployment", metadata, spec: buildDeploymentSpec(context) },
    { apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata, spec: budget },
  ];
  return applyPatches(objects, requireSettings(spec.network.calico ?? spec.network.canal).patches.filter(isTyphaPatch));
}

function getTyphaImage(spec: Spec): string {
  const repository = hasSingleBinary(spec) ? "calico" : "typha";
  return toMirroredImage(spec, `quay.io/calico/${repository}:v${getVersions(spec).calico}`);
}

function computePlacement(nodes: Context["nodes"]): { replicas: number; tolerations: V1Toleration[] } {
  const nodeTaints = nodes.map(({ taints }) => taints.map(parseTaint).filter((taint) => !isToleratedByDns(taint)));
  const untaintedCount = nodeTaints.filter((taints) => taints.length === 0).length;
  const usesTaintedNodes = untaintedCount < MIN_UNTAINTED_NODES;
  const taintKeys = usesTaintedNodes ? uniq(nodeTaints.flat().map(({ key }) => key)).sort() : [];
  const schedulableCount = usesTaintedNodes ? nodes.length : untaintedCount;
  const desiredCount = Math.max(MIN_REPLICAS, Math.ceil(nodes.length / NODES_PER_REPLICA) + 1);
  return {
    // Each replica takes a node's port, so one node stays free for the replica that a drain evicts.
    replicas: Math.max(1, Math.min(desiredCount, schedulableCount - 1)),
    tolerations: [...TOLERATIONS, ...taintKeys.map((key) => ({ key, operator: "Exists" }))],
  };
}

function buildDeploymentSpec({ spec, nodes }: Context): V1DeploymentSpec {
  const isCanal = spec.network.plugin === "canal";
  const { replicas, tolerations } = computePlacement(nodes);
  const buildProbe = (path: string): V1Probe => ({
    httpGet: { host: "localhost", port: HEALTH_PORT, path },
    timeoutSeconds: 10,
  });
  return {
    replicas,
    selector: { matchLabels: LABELS },
    // With a full set of new replicas, each Felix reconnects once.
    strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: "100%", maxUnavailable: 1 } },
    template: {
      metadata: { labels: LABELS },
      spec: {
        serviceAccountName: isCanal ? "canal" : "calico-node",
        priorityClassName: "system-cluster-critical",
        hostNetwork: true,
        nodeSelector: LINUX,
        tolerations,
        terminationGracePeriodSeconds: SHUTDOWN_TIMEOUT_SECONDS,
        securityContext: { fsGroup: 65534, seccompProfile: { type: "RuntimeDefault" } },
        containers: [
          {
            name: NAME,
            image: getTyphaImage(spec),
            ...(hasSingleBinary(spec) && { args: ["component", "typha"] }),
            ports: [{ name: NAME, protocol: "TCP", containerPort: PORT, hostPort: PORT }],
            env: toEnvVars({
              ...buildDirectApiEnvironment(spec),
              TYPHA_DATASTORETYPE: "kubernetes",
              TYPHA_CONNECTIONREBALANCINGMODE: "kubernetes",
              TYPHA_HEALTHENABLED: true,
              TYPHA_LOGSEVERITYSCREEN: "info",
              TYPHA_LOGFILEPATH: "none",
              TYPHA_LOGSEVERITYSYS: "none",
              TYPHA_SHUTDOWNTIMEOUTSECS: SHUTDOWN_TIMEOUT_SECONDS,
              // Typha reads the datastore in Felix's place, so it needs the same IPAM mode.
              ...(isCanal && { USE_POD_CIDR: true }),
            }),
            securityContext: { runAsNonRoot: true, allowPrivilegeEscalation: false },
            livenessProbe: { ...buildProbe("/liveness"), initialDelaySeconds: 30, periodSeconds: 30 },
            readinessProbe: { ...buildProbe("/readiness"), periodSeconds: 2, failureThreshold: 15 },
          },
        ],
      },
    },
  };
}
