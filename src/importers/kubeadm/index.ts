import { PORTS } from "../../spec/ports.ts";
import { quoteValue } from "../../spec/problem.ts";
import type { Tree } from "../../spec/read/tree.ts";
import { isAddress, splitHostPort } from "../../util/address.ts";
import { UsageError } from "../../util/errors.ts";
import { convertEndpoint, convertSans, convertVersion } from "../common.ts";
import type { Draft, Reasons } from "../draft.ts";
import { type Manifest, parseManifests, readSources } from "../manifests.ts";
import { convertObjects, isConvertible } from "../objects.ts";
import type { Setting } from "../setting.ts";
import { createWrongKindError, type Source } from "../source.ts";
import { acceptStock } from "../stock.ts";
import { convertClusterConfiguration, convertSkippedPhases } from "./cluster-configuration.ts";
import { convertKubeletConfiguration, convertKubeProxyConfiguration } from "./components.ts";
import { convertNodes } from "./nodes.ts";

const NODE_KINDS = ["InitConfiguration", "JoinConfiguration"];
const KINDS = ["ClusterConfiguration", ...NODE_KINDS, "KubeletConfiguration", "KubeProxyConfiguration"];
/** The keys under which kubeadm stores its configuration in the ConfigMaps of kube-system. */
const CONFIG_MAP_KEYS = ["ClusterConfiguration", "kubelet", "config.conf"];

const REASONS: Reasons = [
  [/image(Repository|Tag)$/, "see artifacts.registry and artifacts.images"],
  [/criSocket$/, "Hawser runs containerd"],
  [/(extraVolumes|patches)$/, "the setting refers to files on the old hosts; see overrides.kubeadm"],
  [/(certificatesDir|dataDir)$/, "Hawser uses kubeadm's default directories"],
  [
    /^ClusterConfiguration\.(?!dns|proxy)/,
    "if it is still needed, set it under overrides.kubeadm.clusterConfiguration",
  ],
];

export async function importKubeadm(paths: string[], draft: Draft): Promise<void> {
  const sources = await readSources(paths);
  const manifests = sources.flatMap((source) => parseWithConfigMaps(source, draft));
  if (!manifests.some(({ kind }) => kind === "ClusterConfiguration" || NODE_KINDS.includes(kind))) {
    const fix =
      "Name the file of `kubeadm init --config`, or save `kubectl -n kube-system get cm kubeadm-config -o yaml`.";
    const source = sources[0] ?? { file: paths.join(" "), text: "" };
    throw createWrongKindError(source, "kubeadm", "no ClusterConfiguration was found", fix);
  }
  const openAll = (...kinds: string[]): Setting[] =>
    manifests.filter(({ kind }) => kinds.includes(kind)).map(({ root }) => openConfiguration(draft, root));
  const [cluster = draft.open({ value: null }, {}), ...others] = openAll("ClusterConfiguration");
  if (others.length > 0) {
    throw new UsageError(`${paths.join(" ")}: there are ${others.length + 1} documents of kind ClusterConfiguration`, {
      fix: "Name only the files of one cluster, with one ClusterConfiguration.",
    });
  }

  draft.assume({ name: "kubernetes", "network.kubeProxy": "iptables", "ingress.controller": "none" });
  draft.carryAll("text", { name: cluster.get("clusterName") });
  convertVersion(draft, cluster.get("kubernetesVersion"));
  for (const config of openAll("KubeletConfiguration")) convertKubeletConfiguration(draft, config);
  for (const config of openAll("KubeProxyConfiguration")) convertKubeProxyConfiguration(draft, config);
  const nodeConfigs = openAll(...NODE_KINDS);
  convertNodes(draft, nodeConfigs);
  for (const config of nodeConfigs) {
    convertSkippedPhases(draft, config.get("skipPhases"));
    // Hawser joins nodes itself.
    for (const key of ["bootstrapTokens", "certificateKey", "discovery", "timeouts"]) config.get(key).accept();
    config.get("controlPlane", "certificateKey").accept();
    acceptStock(config, { caCertPath: "/etc/kubernetes/pki/ca.crt" });
  }
  convertClusterConfiguration(draft, cluster);
  const otherManifests = convertObjects(draft, manifests).filter(({ kind }) => !KINDS.includes(kind));
  convertControlPlaneEndpoint(draft, cluster.get("controlPlaneEndpoint"));
  draft.note("kubeadm installs no network plugin, so the cluster gets the built-in mesh; see network.plugin.", "high");
  for (const { kind, root } of otherManifests)
    root.skip(`Hawser reads ${KINDS.join(", ")}, not ${quoteValue(kind)}`, "high");
  draft.listUnread(REASONS);
}

function parseWithConfigMaps(source: Source, draft: Draft): Manifest[] {
  return parseManifests(source, "kubeadm", draft).flatMap((manifest) => {
    if (manifest.kind !== "ConfigMap" || isConvertible(manifest)) return manifest;
    const embedded = CONFIG_MAP_KEYS.map((key): Tree => manifest.root.get("data", key).tree);
    return embedded.flatMap(({ value, line = 0 }) =>
      // The padding makes line numbers count from the start of the file.
      typeof value === "string" ? parseManifests({ ...source, text: "\n".repeat(line) + value }, "kubeadm", draft) : [],
    );
  });
}

function openConfiguration(draft: Draft, { tree, origin, path }: Setting): Setting {
  const config = draft.open(tree, origin, path);
  for (const key of ["apiVersion", "kind"]) config.get(key).accept();
  return config;
}

/** An endpoint that is one of the nodes is not a load balancer, and would make that node a single point of failure. */
function convertControlPlaneEndpoint(draft: Draft, setting: Setting): void {
  const text = setting.text();
  if (!text) return;
  const { host, port = PORTS.api } = splitHostPort(text);
  const isNode = draft.nodes.some(({ name, address, internalAddress = [] }) =>
    [name, address, ...internalAddress].includes(host),
  );
  const virtualIp = draft.value("kubernetes.virtualIp");
  if (host === virtualIp) return;
  // Beside a virtual IP, a DNS name resolves to it, and nodes need neither.
  if (isNode || (virtualIp && !isAddress(host)) || /^(localhost$|127\.)/.test(host))
    convertSans(draft, setting, [host]);
  else convertEndpoint(draft, setting, host, Number(port));
}
