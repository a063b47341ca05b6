/** Recognizes a network plugin, and its tunnel settings, from the cluster's objects. */
import type { V1ConfigMap, V1DaemonSet } from "@kubernetes/client-node";
import { createNodeFlow } from "../../blueprint/plugins/parts.ts";
import type { Flow } from "../../firewall/flow.ts";
import { hasStatus, type Kube, withQuery } from "../../kube/client.ts";
import { isCidr } from "../../util/address.ts";

export interface DetectedPlugin {
  name: string;
  flows: Flow[];
  /** Empty if the plugin's settings do not name the range. */
  podCidrs: string[];
  /** The encapsulation, such as "vxlan". Absent for plain routing. */
  encapsulation?: string;
  /** False if pod packets follow the default route, and the underlying network delivers them. */
  hasHostRoutes: boolean;
}

interface CalicoPool {
  spec: { cidr: string; disabled?: boolean; vxlanMode?: string; ipipMode?: string };
}

interface FelixSettings {
  vxlanPort?: number;
  wireguardEnabled?: boolean;
  wireguardListeningPort?: number;
}

const FLANNEL_PORTS: Record<string, number> = { vxlan: 8472, wireguard: 51820, udp: 8285 };
const CILIUM_PORTS: Record<string, number> = { vxlan: 8472, geneve: 6081, wireguard: 51871 };
const CALICO_PORTS = { vxlan: 4789, wireguard: 51820, bgp: 179 };
const CALICO_API = "/apis/crd.projectcalico.org/v1";
const IPIP_FLOW: Flow = { name: "ipip", protocol: 4, from: ["nodes"], to: "nodes", why: "pod traffic" };

/** Returns undefined if no plugin is recognized. Canal precedes Calico, whose objects it also has. */
export async function detectPlugin(kube: Kube): Promise<DetectedPlugin | undefined> {
  const candidates = await Promise.all([
    detectCilium(kube),
    detectFlannel(kube, "canal", "canal-config"),
    detectFlannel(kube, "canal", "rke2-canal-config"),
    detectFlannel(kube, "flannel", "kube-flannel-cfg"),
    detectCalico(kube),
  ]);
  return candidates.find(Boolean);
}

function listIfAllowed<T>(kube: Kube, path: string): Promise<T[]> {
  return kube.list<T>(path).catch((error) => (hasStatus(error, 403, 404) ? [] : Promise.reject(error)));
}

/** Installers differ in the namespace. */
async function findByName<T>(kube: Kube, collectionPath: string, name: string): Promise<T | undefined> {
  return (await listIfAllowed<T>(kube, withQuery(collectionPath, { fieldSelector: `metadata.name=${name}` })))[0];
}

async function findConfigMap(kube: Kube, name: string): Promise<V1ConfigMap["data"]> {
  return (await findByName<V1ConfigMap>(kube, "/api/v1/configmaps", name))?.data;
}

async function detectFlannel(kube: Kube, name: string, configMap: string): Promise<DetectedPlugin | undefined> {
  const text = (await findConfigMap(kube, configMap))?.["net-conf.json"];
  const config = await Promise.try(() => JSON.parse(text ?? "")).catch(() => undefined);
  if (!config) return undefined;
  const { Type: type = "vxlan", Port: port, ListenPort: listenPort } = config.Backend ?? {};
  const udpPort = Number(port || listenPort || FLANNEL_PORTS[type]);
  return {
    name,
    flows: udpPort ? [createNodeFlow("udp", udpPort, type)] : type === "ipip" ? [IPIP_FLOW] : [],
    podCidrs: [config.Network ?? "", config.IPv6Network ?? ""].filter(isCidr),
    encapsulation: type === "host-gw" ? undefined : type,
    hasHostRoutes: true,
  };
}

async function detectCilium(kube: Kube): Promise<DetectedPlugin | undefined> {
  const config = await findConfigMap(kube, "cilium-config");
  if (!config) return undefined;
  // Before 1.14, the key `tunnel` held both the mode and the protocol.
  const isNative = config["routing-mode"] === "native" || config.tunnel === "disabled";
  const tunnel = isNative ? undefined : config["tunnel-protocol"] || config.tunnel || "vxlan";
  const encryption = config["enable-wireguard"] === "true" ? "wireguard" : undefined;
  // With WireGuard, the tunnel's packets travel inside it.
  const carrier = encryption ?? tunnel;
  const port = (!encryption && Number(config["tunnel-port"])) || CILIUM_PORTS[carrier ?? ""];
  const pools =
    config.ipam === "cluster-pool" ? [config["cluster-pool-ipv4-cidr"], config["cluster-pool-ipv6-cidr"]] : [];
  return {
    name: "cilium",
    flows: carrier && port ? [createNodeFlow("udp", port, carrier)] : [],
    podCidrs: pools.flatMap((ranges = "") => ranges.split(/[ ,]+/)).filter(isCidr),
    encapsulation: carrier,
    hasHostRoutes: !isNative || config["auto-direct-node-routes"] === "true",
  };
}

/** The environment of Felix's container takes precedence over its FelixConfiguration. */
async function readFelixSettings(kube: Kube): Promise<FelixSettings> {
  const [configuration, daemonSet] = await Promise.all([
    findByName<{ spec?: FelixSettings }>(kube, `${CALICO_API}/felixconfigurations`, "default"),
    findByName<V1DaemonSet>(kube, "/apis/apps/v1/daemonsets", "calico-node"),
  ]);
  const variables = daemonSet?.spec?.template.spec?.containers.flatMap(({ env = [] }) => env) ?? [];
  const getVariable = (key: keyof FelixSettings): string | undefined =>
    variables.find(({ name }) => name.toUpperCase() === `FELIX_${key.toUpperCase()}`)?.value;
  const { vxlanPort, wireguardEnabled, wireguardListeningPort } = configuration?.spec ?? {};
  return {
    vxlanPort: Number(getVariable("vxlanPort")) || vxlanPort,
    wireguardEnabled: (getVariable("wireguardEnabled") ?? String(wireguardEnabled)) === "true",
    wireguardListeningPort: Number(getVariable("wireguardListeningPort")) || wireguardListeningPort,
  };
}

async function detectCalico(kube: Kube): Promise<DetectedPlugin | undefined> {
  const pools = (await listIfAllowed<CalicoPool>(kube, `${CALICO_API}/ippools`)).filter(({ spec }) => !spec.disabled);
  if (pools.length === 0) return undefined;
  const felix = await readFelixSettings(kube);
  const usesMode = (mode: "vxlanMode" | "ipipMode"): boolean =>
    pools.some(({ spec }) => (spec[mode] ?? "Never") !== "Never");
  const flows = [
    felix.wireguardEnabled &&
      createNodeFlow("udp", felix.wireguardListeningPort ?? CALICO_PORTS.wireguard, "wireguard"),
    usesMode("vxlanMode") && createNodeFlow("udp", felix.vxlanPort ?? CALICO_PORTS.vxlan, "vxlan"),
    usesMode("ipipMode") && IPIP_FLOW,
  ].filter((flow) => typeof flow === "object");
  const bgp = usesMode("vxlanMode") ? [] : [createNodeFlow("tcp", CALICO_PORTS.bgp, "bgp", "routes to pods")];
  return {
    name: "calico",
    flows: [...flows, ...bgp],
    podCidrs: pools.map(({ spec }) => spec.cidr).filter(isCidr),
    encapsulation: flows[0]?.name,
    hasHostRoutes: flows.length > 0,
  };
}
