import type { V1DeploymentSpec } from "@kubernetes/client-node";
import { getPinnedImage } from "../../artifacts/catalog.ts";
import type { Spec } from "../../spec/index.ts";
import { DNS_TOLERATIONS } from "../../spec/labels.ts";
import type { KubeObject } from "../../util/kube-object.ts";
import {
  buildClusterRoleBinding,
  buildReadRule,
  buildRestrictedContext,
  buildRoleAndBinding,
  buildServiceAccount,
  LINUX,
  MANAGED_LABEL,
  QUICK_FAILOVER,
  SYSTEM_NAMESPACE,
  toAccountSubject,
  withDigest,
  withManagedLabel,
} from "../objects.ts";
import { RELEASE_LABEL } from "../release-objects.ts";
import { findDefiningAddon, isClusterUnknown, listLiveObjects } from "../shared-objects.ts";
import type { Component, Context } from "../types.ts";
import { AGENT_ACCOUNTS } from "./agent.ts";

/** Not upstream's name, so that only the APIService can collide with another installation. */
export const METRICS_SERVER = "hawser-metrics-server";
const LABELS = { "app.kubernetes.io/name": "metrics-server", "app.kubernetes.io/instance": "hawser" };
const PORT = 10250;

export const METRICS_API: KubeObject = {
  apiVersion: "apiregistration.k8s.io/v1",
  kind: "APIService",
  metadata: { name: "v1beta1.metrics.k8s.io" },
  spec: {
    group: "metrics.k8s.io",
    version: "v1beta1",
    service: { name: METRICS_SERVER, namespace: SYSTEM_NAMESPACE, port: 443 },
    // The pod generates its own serving certificate, as in upstream's manifest.
    insecureSkipTLSVerify: true,
    groupPriorityMinimum: 100,
    versionPriority: 100,
  },
};

const isMetricsApi = ({ kind, metadata }: KubeObject): boolean =>
  kind === METRICS_API.kind && metadata.name === METRICS_API.metadata.name;

/** True if neither Hawser nor an add-on serves it. `kubectl apply` over Hawser's object retains the managed label. */
export function isForeignMetricsApi(object: KubeObject): boolean {
  const { labels = {} } = object.metadata;
  const isOfAddon = MANAGED_LABEL in labels && RELEASE_LABEL in labels;
  return isMetricsApi(object) && !isOfAddon && Object(object.spec).service?.name !== METRICS_SERVER;
}

function describeOtherProvider(context: Context): string | undefined {
  const addon = findDefiningAddon(context, isMetricsApi);
  if (addon) return `the add-on ${addon}`;
  const foreign = listLiveObjects(context, METRICS_API.kind).find(isForeignMetricsApi);
  const { namespace, name } = Object(foreign?.spec).service ?? {};
  return foreign && `the Service ${namespace}/${name}`;
}

export const metricsServer: Component = {
  queries: (spec) => (spec.metricsServer.enabled ? [METRICS_API] : []),

  notes(context) {
    const provider = context.spec.metricsServer.enabled && describeOtherProvider(context);
    return provider ? [`Hawser installs no metrics-server, because ${provider} serves metrics.k8s.io.`] : [];
  },

  host(context, node) {
    const { spec } = context;
    if (!spec.metricsServer.enabled || findDefiningAddon(context, isMetricsApi)) return {};
    // With the digest, the object that an agent restores does not differ from the one that `up` applies.
    const metricsApi = { apiService: withDigest(withManagedLabel(METRICS_API)) };
    return { images: [getPinnedImage(spec, "metricsServer")], controllers: node.controlPlane ? { metricsApi } : {} };
  },

  objects(context) {
    const { spec } = context;
    if (!spec.metricsServer.enabled || findDefiningAddon(context, isMetricsApi)) return [];
    const isInstalled = !isClusterUnknown(context) && !describeOtherProvider(context);
    return [...buildAgentRbac(), ...(isInstalled ? buildServerObjects(spec) : [])];
  },
};

function buildAgentRbac(): KubeObject[] {
  const agents = [toAccountSubject(AGENT_ACCOUNTS.controlPlane)];
  const apiServiceRule = {
    apiGroups: ["apiregistration.k8s.io"],
    resources: ["apiservices"],
    resourceNames: [METRICS_API.metadata.name],
    verbs: ["list", "watch", "create", "patch", "delete"],
  };
  const endpointRule = buildReadRule("discovery.k8s.io", "endpointslices");
  return [
    ...buildRoleAndBinding("hawser:metrics-api", [apiServiceRule], agents),
    ...buildRoleAndBinding("hawser:metrics-api", [endpointRule], agents, SYSTEM_NAMESPACE),
  ];
}

function buildServerObjects(spec: Spec): KubeObject[] {
  const metadata = { name: METRICS_SERVER, namespace: SYSTEM_NAMESPACE, labels: LABELS };
  const subjects = [toAccountSubject(METRICS_SERVER)];
  const rules = [buildReadRule("", "pods", "nodes"), { apiGroups: [""], resources: ["nodes/metrics"], verbs: ["get"] }];
  const aggregationLabels = Object.fromEntries(
    ["view", "edit", "admin"].map((role) => [`rbac.authorization.k8s.io/aggregate-to-${role}`, "true"]),
  );
  const ports = [{ name: "https", protocol: "TCP", port: 443, targetPort: "https" }];
  const authenticationRole = "extension-apiserver-authentication-reader";
  return [
    buildServiceAccount(METRICS_SERVER),
    ...buildRoleAndBinding("hawser:metrics-server", rules, subjects),
    buildClusterRoleBinding("hawser:metrics-server-auth-delegator", "system:auth-delegator", subjects),
    buildClusterRoleBinding("hawser:metrics-server-auth-reader", authenticationRole, subjects, SYSTEM_NAMESPACE),
    {
      apiVersion: "rbac.authorization.k8s.io/v1",
      kind: "ClusterRole",
      metadata: { name: "hawser:metrics-reader", labels: aggregationLabels },
      rules: [buildReadRule("metrics.k8s.io", "pods", "nodes")],
    },
    { apiVersion: "v1", kind: "Service", metadata, spec: { selector: LABELS, ports } },
    { apiVersion: "apps/v1", kind: "Deployment", metadata, spec: buildDeploymentSpec(spec) },
    METRICS_API,
  ];
}

function buildDeploymentSpec(spec: Spec): V1DeploymentSpec {
  const buildHttpGet = (path: string) => ({ path, port: PORT, scheme: "HTTPS" });
  const args = [
    `--secure-port=${PORT}`,
    // The certificate stays in memory, since an emptyDir would block every drain.
    "--cert-dir=",
    // Kubelets are verified against the cluster's CA, and their certificates name this address.
    "--kubelet-preferred-address-types=InternalIP",
    "--kubelet-use-node-status-port",
    "--metric-resolution=15s",
  ];
  return {
    replicas: 1,
    selector: { matchLabels: LABELS },
    strategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } },
    template: {
      metadata: { labels: LABELS },
      spec: {
        serviceAccountName: METRICS_SERVER,
        priorityClassName: "system-cluster-critical",
        nodeSelector: LINUX,
        tolerations: DNS_TOLERATIONS,
        containers: [
          {
            name: "metrics-server",
            image: getPinnedImage(spec, "metricsServer"),
            args,
            env: QUICK_FAILOVER,
            ports: [{ name: "https", protocol: "TCP", containerPort: PORT }],
            resources: { requests: { cpu: "100m", memory: "70Mi" } },
            // Otherwise the API would be unavailable until the second scrape.
            readinessProbe: {
              httpGet: buildHttpGet("/readyz?exclude=metric-storage-ready"),
              periodSeconds: 1,
              failureThreshold: 10,
            },
            livenessProbe: { httpGet: buildHttpGet("/livez"), initialDelaySeconds: 60, timeoutSeconds: 5 },
            securityContext: buildRestrictedContext(65534),
          },
        ],
      },
    },
  };
}
