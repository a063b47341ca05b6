/** The `spec` of k0s's ClusterConfig, which k0sctl and Cluster API both embed. */
import { PORTS } from "../../spec/ports.ts";
import { convertVirtualIp } from "../addresses.ts";
import { convertEndpoint, convertSans } from "../common.ts";
import type { Draft, Reasons } from "../draft.ts";
import type { ComponentName } from "../flag-rules.ts";
import { convertFlags } from "../flags.ts";
import type { Setting } from "../setting.ts";
import { acceptStock, type StockValues } from "../stock.ts";
import { convertCharts } from "./charts.ts";
import { convertNetwork } from "./network.ts";

const CA_STOCK = { expiresAfter: /^87600h/, certificatesExpireAfter: /^8760h/ };

/** From `k0s config create`. */
const STOCK: StockValues = {
  api: { ca: CA_STOCK, k0sApiPort: 9443, onlyBindToAddress: false, tunneledNetworkingMode: false },
  extensions: {
    helm: { concurrencyLevel: 5 },
    storage: { create_default_storage_class: false, type: "external_storage" },
  },
  images: { default_pull_policy: "IfNotPresent" },
  podSecurityPolicy: { defaultPolicy: "00-k0s-privileged" },
  storage: { etcd: { ca: CA_STOCK } },
};

export const K0S_REASONS: Reasons = [
  [/\.images/, "see artifacts.registry and artifacts.images"],
  [/\.workerProfiles/, "no host is known to use this profile; see nodes[].overrides.kubelet"],
  [/\.featureGates$/, "set each component's feature-gates flag under overrides"],
  [/\.privateInterface$/, "set the node's internalAddress to its address on that interface"],
];

export function convertK0sConfig(draft: Draft, config: Setting, disabledComponents: string[] = []): void {
  draft.assume({ "ingress.controller": "none", "overrides.kubelet.failSwapOn": false });
  draft.assume({ "metricsServer.enabled": !disabledComponents.includes("metrics-server") });
  convertStorage(draft, config.get("extensions", "storage"));
  convertNetwork(draft, config.get("network"));
  convertApi(draft, config.get("api"), config.get("network", "controlPlaneLoadBalancing"));
  const storage = config.get("storage");
  const components: [ComponentName, Setting][] = [
    ["etcd", storage.get("etcd")],
    ["scheduler", config.get("scheduler")],
    ["controllerManager", config.get("controllerManager")],
    ["apiServer", config.get("api")],
  ];
  for (const [name, settings] of components)
    convertFlags(draft, name, settings.get("extraArgs"), settings.get("rawArgs"));
  const etcdRule = "Hawser runs etcd on the control planes";
  if (storage.get("type").text() !== "etcd") storage.get("type").skip(etcdRule, "high");
  storage.get("etcd", "externalCluster").skip(etcdRule, "high");
  convertCharts(draft, config.get("extensions", "helm"));

  // One host's addresses, and settings of programs that only k0s runs.
  for (const setting of [config.get("api", "address"), storage.get("etcd", "peerAddress"), storage.get("kine")])
    setting.accept();
  for (const key of ["installConfig", "konnectivity", "telemetry"]) config.get(key).accept();
  acceptStock(config, STOCK);
}

function convertStorage(draft: Draft, storage: Setting): void {
  if (storage.get("type").text() !== "openebs_local_storage") return;
  draft.assume({ "storage.localPath.enabled": true });
  storage.accept();
  storage.note("the default class local-path replaces OpenEBS; update the claims that name openebs-hostpath", "high");
}

function convertApi(draft: Draft, api: Setting, balancing: Setting): void {
  convertSans(draft, api.get("sans"));
  const port = api.get("port");
  const externalPort = port.number() ?? PORTS.api;
  if (externalPort !== PORTS.api) port.skip(`the API servers always listen on ${PORTS.api}`);
  const external = api.get("externalAddress");
  const host = external.text();
  if (!balancing.get("enabled").flag()) {
    balancing.accept();
    if (host) convertEndpoint(draft, external, host, externalPort);
    return;
  }
  const instances = balancing.get("keepalived", "vrrpInstances").items();
  const addresses = instances.flatMap((instance) => instance.get("virtualIPs").texts());
  convertSans(draft, external);
  convertVirtualIp(
    draft,
    balancing,
    addresses.map((cidr) => cidr.replace(/\/\d+$/, "")),
  );
}
