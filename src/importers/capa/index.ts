import { PORTS } from "../../spec/ports.ts";
import { convertRanges, convertVersion } from "../common.ts";
import type { Draft, Reasons } from "../draft.ts";
import { getManifestSpec, getRawText, type Manifest } from "../manifests.ts";
import { listOptionNodes, noteMissingHosts } from "../nodes.ts";
import { findFirstSet, type Setting } from "../setting.ts";
import { convertK0s, convertKubeadm, convertKubelets, convertRke2 } from "./bootstrap.ts";
import { readManifests } from "./manifests.ts";
import { inferPlugin } from "./plugin.ts";
import { convertRules } from "./rules.ts";

const NO_PROVISIONING = "Hawser creates no machines, networks or load balancers; it installs on existing hosts";
const REASONS: Reasons = [
  [/^AWSCluster|^Machine|machineTemplate|[sS]trategy/, NO_PROVISIONING],
  [/image(Repository|Tag)$/, "see artifacts.registry and artifacts.images"],
  [/nodeRegistration\.name$/, "node names come from nodes[].name in cluster.yaml"],
  [/Commands$|\.(files|users|ntp|mounts|diskSetup)$/, "Hawser runs no cloud-init; prepare the hosts beforehand"],
];

export async function importCapa(paths: string[], draft: Draft): Promise<void> {
  const { all, cluster, infrastructure } = await readManifests(paths, draft);
  const processed = new Set([cluster, infrastructure]);
  const byName = new Map(all.map((manifest) => [`${manifest.kind} ${manifest.name}`, manifest]));
  const resolveReference = (reference: Setting): Manifest | undefined => {
    const target = byName.get(`${getRawText(reference, "kind")} ${getRawText(reference, "name")}`);
    reference.accept();
    processed.add(target);
    return target;
  };
  const spec = getManifestSpec(cluster, draft);
  spec.get("infrastructureRef").accept();
  draft.assume({ name: "capa", "network.kubeProxy": "iptables", "ingress.controller": "none" });
  draft.carryAll("text", { name: (cluster ?? infrastructure).root.get("metadata", "name") });

  for (const node of listOptionNodes(draft.options)) draft.nodes.push(node);
  const controlPlane = resolveReference(spec.get("controlPlaneRef"));
  const controlPlaneSpec = getManifestSpec(controlPlane, draft);
  convertVersion(draft, findFirstSet(controlPlaneSpec.get("version"), spec.get("topology", "version")));
  let workerCount = 0;
  for (const pool of all.filter(({ kind }) => kind === "MachineDeployment" || kind === "MachinePool")) {
    if (getRawText(pool.root, "spec", "clusterName") !== cluster?.name) continue;
    processed.add(pool);
    workerCount += convertPool(draft, getManifestSpec(pool, draft), resolveReference);
  }
  const aws = getManifestSpec(infrastructure, draft);
  convertClusterNetwork(draft, spec.get("clusterNetwork"));
  if (controlPlane?.kind === "RKE2ControlPlane") convertRke2(draft, controlPlaneSpec);
  else if (/^K0s(motron)?ControlPlane$/.test(controlPlane?.kind ?? "")) convertK0s(draft, controlPlaneSpec);
  else {
    inferPlugin(draft, getNetwork(aws).get("cni", "cniIngressRules"), cluster, all);
    convertKubeadm(draft, controlPlaneSpec.get("kubeadmConfigSpec"));
  }
  convertAws(draft, spec, aws);

  const replicas = controlPlaneSpec.get("replicas").number() ?? 1;
  const counts = controlPlane ? ` (it asks for ${replicas} control-plane and ${workerCount} worker machines)` : "";
  noteMissingHosts(draft, `The manifest contains no host addresses${counts}`);
  for (const { root, kind } of all.filter((manifest) => !processed.has(manifest))) {
    root.skip(
      /^AWS|Machine/.test(kind) ? NO_PROVISIONING : "the object is not part of this cluster's definition; see addons",
    );
  }
  draft.listUnread(REASONS);
}

/** Returns the replica count of `pool`. */
function convertPool(
  draft: Draft,
  pool: Setting,
  resolveReference: (reference: Setting) => Manifest | undefined,
): number {
  const machine = pool.get("template", "spec");
  const links = [pool.get("clusterName"), pool.get("selector"), machine.get("clusterName"), machine.get("version")];
  for (const link of links) link.accept();
  const config = getManifestSpec(resolveReference(machine.get("bootstrap", "configRef")), draft);
  const countKubeletFields = (): number => [...draft.fields.keys()].filter((key) => key.startsWith("overrides")).length;
  const previousFieldCount = countKubeletFields();
  convertKubelets(draft, config.get("template").isSet ? config.get("template", "spec") : config, "worker");
  if (countKubeletFields() > previousFieldCount)
    config.note("without --worker, the kubelet flags of these workers apply to every node");
  return pool.get("replicas").number() ?? 1;
}

function getNetwork(aws: Setting): Setting {
  // Before v1alpha4, the field was `networkSpec`.
  return findFirstSet(aws.get("network"), aws.get("networkSpec"));
}

/** Call before converting the control plane, whose own settings take precedence over `ranges`. */
function convertClusterNetwork(draft: Draft, ranges: Setting): void {
  convertRanges(draft, "network.podCidrs", ranges.get("pods", "cidrBlocks"));
  convertRanges(draft, "network.serviceCidrs", ranges.get("services", "cidrBlocks"));
  const apiPort = ranges.get("apiServerPort");
  if (apiPort.number() !== PORTS.api) apiPort.skip(`the API servers always listen on ${PORTS.api}`);
  draft.carryAll("text", { "dns.domain": ranges.get("serviceDomain") });
}

function convertAws(draft: Draft, cluster: Setting, aws: Setting): void {
  const network = getNetwork(aws);
  draft.carryAll("text", {
    "aws.region": aws.get("region"),
    "aws.vpcId": network.get("vpc", "id"),
  });
  for (const owner of [cluster, aws]) {
    owner
      .get("controlPlaneEndpoint")
      .skip("the endpoint points to the old cluster; set kubernetes.endpoint to a load balancer for the new one");
  }
  convertRules(draft, network, aws.get("controlPlaneLoadBalancer"));
}
