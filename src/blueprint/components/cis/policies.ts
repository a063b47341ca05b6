import type { V1NetworkPolicyPeer, V1NetworkPolicyPort } from "@kubernetes/client-node";
import type { HostPolicyConfig } from "../../../protocol/agent-config.ts";
import { getFamily } from "../../../util/address.ts";
import type { KubeObject } from "../../../util/kube-object.ts";
import { AGENT_FIELD, SYSTEM_NAMESPACE } from "../../objects.ts";
import type { Context } from "../../types.ts";
import { DNS_LABELS } from "../dns.ts";
import { ENTRY_POINTS, INGRESS_LABELS } from "../ingress/traefik.ts";
import { buildIngressRules, type IngressRule, listHostSources } from "./host-sources.ts";

export const ISOLATED = ["default", "kube-public", SYSTEM_NAMESPACE];

const EVERY_POD = {};
const NAMESPACE_NAME = "kubernetes.io/metadata.name";
const ALL_ADDRESSES = { 4: "0.0.0.0/0", 6: "::/0" };
const WEBHOOK_PORTS = ["webhook", "webhook-server", "https-webhook"];
/** The metrics-server manifest and chart use different labels. */
const METRICS_SERVERS = {
  "hawser-metrics-server": { "k8s-app": "metrics-server" },
  "hawser-metrics-server-chart": { "app.kubernetes.io/name": "metrics-server" },
};

const toTcpPort = (port: string | number): V1NetworkPolicyPort => ({ protocol: "TCP", port });

function buildIngressPolicy(name: string, namespace: string, matchLabels: object, rules: IngressRule[]): KubeObject {
  const podSelector = Object.keys(matchLabels).length > 0 ? { matchLabels } : {};
  // In Kubernetes, a rule without peers allows all sources.
  const ingress = rules.filter(({ from }) => from.length > 0);
  return {
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata: { name, namespace },
    spec: { podSelector, policyTypes: ["Ingress"], ingress },
  };
}

/** Some plugins match no pod by an ipBlock, so a namespaceSelector is listed too. */
function listAllPeers({ spec }: Context): V1NetworkPolicyPeer[] {
  const blocks = spec.network.podCidrs.map((range) => ({ ipBlock: { cidr: ALL_ADDRESSES[getFamily(range)] } }));
  return [{ namespaceSelector: {} }, ...blocks];
}

function buildMonitoringRule({ spec }: Context): IngressRule {
  const from = spec.cis.monitoringNamespaces.map((name) => ({
    namespaceSelector: { matchLabels: { [NAMESPACE_NAME]: name } },
  }));
  return { from, ports: [toTcpPort("metrics")] };
}

const hasIngress = ({ spec }: Pick<Context, "spec">): boolean => spec.ingress.controller !== "none";
const isIngressOnHostNetwork = (context: Pick<Context, "spec">): boolean =>
  hasIngress(context) && context.spec.ingress.mode === "hostNetwork";

function buildIngressControllerPolicies(context: Context): KubeObject[] {
  if (!hasIngress(context) || isIngressOnHostNetwork(context)) return [];
  const entryPointRule = {
    from: listAllPeers(context),
    ports: [toTcpPort(ENTRY_POINTS.http), toTcpPort(ENTRY_POINTS.https)],
  };
  const controller = {
    namespaceSelector: { matchLabels: { [NAMESPACE_NAME]: SYSTEM_NAMESPACE } },
    podSelector: { matchLabels: INGRESS_LABELS },
  };
  return [
    buildIngressPolicy("hawser-ingress", SYSTEM_NAMESPACE, INGRESS_LABELS, [
      entryPointRule,
      buildMonitoringRule(context),
    ]),
    ...ISOLATED.filter((namespace) => namespace !== SYSTEM_NAMESPACE).map((namespace) =>
      buildIngressPolicy("hawser-ingress-backends", namespace, EVERY_POD, [{ from: [controller] }]),
    ),
  ];
}

/** The isolated namespaces in which a policy allows the nodes to every port. */
export function listHostAllowedNamespaces(context: Pick<Context, "spec" | "network">): string[] {
  const { hostSource, admitHosts } = context.network;
  if (hostSource !== "unknown" || isIngressOnHostNetwork(context)) return ISOLATED;
  return admitHosts ? [SYSTEM_NAMESPACE] : [];
}

/** The policy that lists the nodes, where one is needed and the plugin lets an ipBlock match a host. */
export function buildHostPolicyConfig(context: Context): HostPolicyConfig | undefined {
  const { hostSource, hostSourceAnnotations: annotations = [], admitHosts, dataPlane } = context.network;
  if (hostSource !== "unknown") {
    const name = `${dataPlane ?? context.spec.network.plugin}-host-networking`;
    return { name, namespaces: ISOLATED, source: hostSource, annotations };
  }
  if (admitHosts || !isIngressOnHostNetwork(context)) return undefined;
  return { name: "hawser-ingress-backends", namespaces: ISOLATED, source: "node-address", annotations };
}

function buildNodeListPolicies(context: Context): KubeObject[] {
  const config = buildHostPolicyConfig(context);
  if (!config) return [];
  const nodes = [...context.nodes, ...context.windows].map(({ facts, podCidrs }) => ({
    addresses: facts.addresses,
    podCidrs,
  }));
  const rules = buildIngressRules(nodes.flatMap((node) => listHostSources(config, node)));
  return config.namespaces.map((namespace) => {
    const object = buildIngressPolicy(config.name, namespace, EVERY_POD, rules);
    return { ...object, metadata: { ...object.metadata, annotations: { [AGENT_FIELD]: "ingress" } } };
  });
}

/** Allows the API server to reach webhooks and metrics-server when its source address is not known in advance. */
function buildExtensionPolicies(context: Context): KubeObject[] {
  const { hostSource, admitHosts } = context.network;
  if (hostSource !== "unknown") return [];
  if (admitHosts)
    return listHostAllowedNamespaces(context).map((namespace) => admitHosts("hawser-hosts", namespace, EVERY_POD));
  const from = listAllPeers(context);
  return [
    buildIngressPolicy("hawser-webhooks", SYSTEM_NAMESPACE, EVERY_POD, [{ from, ports: WEBHOOK_PORTS.map(toTcpPort) }]),
    ...Object.entries(METRICS_SERVERS).map(([name, labels]) =>
      buildIngressPolicy(name, SYSTEM_NAMESPACE, labels, [{ from, ports: [toTcpPort("https")] }]),
    ),
  ];
}

export function buildNetworkPolicies(context: Context): KubeObject[] {
  const queryRule = { from: listAllPeers(context), ports: [{ protocol: "UDP", port: 53 }, toTcpPort(53)] };
  return [
    ...ISOLATED.map((namespace) =>
      buildIngressPolicy("hawser-isolation", namespace, EVERY_POD, [{ from: [{ podSelector: {} }] }]),
    ),
    buildIngressPolicy("hawser-dns", SYSTEM_NAMESPACE, DNS_LABELS, [queryRule, buildMonitoringRule(context)]),
    ...buildIngressControllerPolicies(context),
    ...buildNodeListPolicies(context),
    ...buildExtensionPolicies(context),
  ];
}
