import { stringify } from "yaml";
import { openBundle, readBlob } from "../../src/artifacts/bundle.ts";
import { buildNestedOverrides } from "../../src/lab/cluster-file.ts";
import { execOnHost, importImage, LAB_IMAGES, type Lab, type LabHost, packagesBundle } from "../../src/lab/index.ts";
import { waitFor } from "../../src/util/wait.ts";
import { KUBEADM_API } from "./config.ts";
import { groupHostsByRole, KUBECTL, withSshConnections } from "./ssh.ts";

const NEXT = "/opt/next";

/** Puts the next version's executables and images on the hosts of a baseline cluster. This is not part of its time. */
export async function stageUpgrade(lab: Lab, version: string): Promise<void> {
  const bundle = await openBundle(await packagesBundle(version));
  const { first, otherControlPlanes, workers } = groupHostsByRole(lab);
  const controlPlanes = [first, ...otherControlPlanes];
  const allHosts = [...controlPlanes, ...workers];
  for (const file of bundle.files.filter(({ name }) => name.startsWith("kube"))) {
    const install = ["install", "-D", "/dev/stdin", `${NEXT}/${file.name}`];
    await Promise.all(allHosts.map(({ name }) => execOnHost(lab, name, install, { input: readBlob(bundle, file) })));
  }
  for (const { reference } of bundle.images.filter((image) => image.reference.endsWith(`:v${version}`))) {
    const hosts = reference.includes("/kube-proxy:") ? allHosts : controlPlanes;
    await importImage(
      { ...lab, bundle: bundle.path },
      reference,
      hosts.map(({ name }) => name),
    );
  }
  // kubeadm's health check runs a Job with the pause image of its own choosing.
  const list = [`${NEXT}/kubeadm`, "config", "images", "list", "--kubernetes-version", version];
  const pauses = (await execOnHost(lab, first.name, list)).stdout
    .split("\n")
    .filter((image) => image.includes("/pause:"));
  const tag = ["ctr", "--namespace", "k8s.io", "images", "tag", "--force", LAB_IMAGES.pause, ...pauses];
  await Promise.all(allHosts.map(({ name }) => execOnHost(lab, name, tag)));
}

/** The documented kubeadm procedure, after `stageUpgrade`: on each host in turn, upgrade, drain, new kubelet, uncordon, Ready. */
export function upgradeWithKubeadm(lab: Lab, version: string): Promise<void> {
  const { first, otherControlPlanes, workers } = groupHostsByRole(lab);
  const common = { imagePullPolicy: "Never", ...buildNestedOverrides().kubeadm };
  const configuration = stringify({
    apiVersion: KUBEADM_API,
    kind: "UpgradeConfiguration",
    apply: { kubernetesVersion: `v${version}`, ...common },
    node: common,
  });
  return withSshConnections(lab, async (ssh) => {
    // A new kubelet restarts its static pods some seconds later, so the API server can become unavailable during any command.
    const runWithRetry = (host: LabHost, script: string): Promise<string> =>
      waitFor(script, { timeoutSeconds: 300 }, () => ssh(host, script));
    const runKubectl = (command: string): Promise<string> => runWithRetry(first, `${KUBECTL} ${command}`);

    const upgradeHost = async (host: LabHost, command: string): Promise<void> => {
      await ssh(host, `cat >/root/upgrade.yaml\nmv ${NEXT}/kubeadm /usr/local/bin`, configuration);
      await runWithRetry(host, `kubeadm upgrade ${command} --config /root/upgrade.yaml`);
      await runKubectl(`drain ${host.name} --ignore-daemonsets --delete-emptydir-data`);
      await ssh(host, `mv ${NEXT}/kubelet ${NEXT}/kubectl /usr/local/bin\nsystemctl restart kubelet`);
      await runKubectl(`uncordon ${host.name}`);
      await runKubectl(`wait node/${host.name} --for=jsonpath={.status.nodeInfo.kubeletVersion}=v${version}`);
      await runKubectl(`wait node/${host.name} --for=condition=Ready`);
    };
    await upgradeHost(first, `apply v${version} --yes`);
    for (const host of [...otherControlPlanes, ...workers]) await upgradeHost(host, "node");
  });
}
