/** The parts of kubeadm's configuration that Cluster API embeds too. */
import { convertProxyRemoval, convertRanges, convertSans } from "../common.ts";
import type { Draft } from "../draft.ts";
import { convertFlags } from "../flags.ts";
import type { Setting } from "../setting.ts";
import { acceptStock, type StockValues } from "../stock.ts";

const STOCK: StockValues = {
  apiServer: { timeoutForControlPlane: "4m0s" },
  caCertificateValidityPeriod: "87600h0m0s",
  certificateValidityPeriod: "8760h0m0s",
  certificatesDir: "/etc/kubernetes/pki",
  dns: { type: "CoreDNS" },
  encryptionAlgorithm: "RSA-2048",
  etcd: { local: { dataDir: "/var/lib/etcd" } },
  imageRepository: ["registry.k8s.io", "k8s.gcr.io"],
};

export function convertClusterConfiguration(draft: Draft, cluster: Setting): void {
  convertRanges(draft, "network.podCidrs", cluster.get("networking", "podSubnet"));
  convertRanges(draft, "network.serviceCidrs", cluster.get("networking", "serviceSubnet"));
  draft.carryAll("text", { "dns.domain": cluster.get("networking", "dnsDomain") });
  convertFlags(draft, "etcd", cluster.get("etcd", "local", "extraArgs"));
  for (const component of ["scheduler", "controllerManager", "apiServer"] as const) {
    convertFlags(draft, component, cluster.get(component, "extraArgs"));
  }
  convertSans(draft, cluster.get("apiServer", "certSANs"));
  cluster.get("etcd", "external").skip("Hawser runs etcd on the control planes", "high");
  acceptStock(cluster, STOCK);
}

export function convertSkippedPhases(draft: Draft, phases: Setting): void {
  for (const phase of phases.items()) {
    if (phase.text() === "addon/kube-proxy") convertProxyRemoval(draft, phase);
    else phase.skip("Hawser chooses kubeadm's phases");
  }
}
