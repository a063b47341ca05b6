import type { Lab, LabHost } from "../../src/lab/index.ts";
import { buildInitConfiguration, buildJoinConfiguration, COREFILE, generateSecrets } from "./config.ts";
import { buildMeshScript, type Member } from "./mesh.ts";
import { groupHostsByRole, KUBECTL, type Ssh, withSshConnections } from "./ssh.ts";

/**
 * The documented kubeadm procedure, on staged hosts: init, the other control planes one at a time, all workers together, and
 * then a pod network. It never sleeps, and it returns without waiting for readiness, which the caller observes.
 */
export function createWithKubeadm(lab: Lab): Promise<void> {
  const { first, otherControlPlanes, workers } = groupHostsByRole(lab);
  const secrets = generateSecrets();
  return withSshConnections(lab, async (ssh) => {
    const runKubeadm = (host: LabHost, command: string, configuration: string): Promise<string> =>
      ssh(host, `cat >/root/kubeadm.yaml\nkubeadm ${command} --config /root/kubeadm.yaml`, configuration);

    const output = await runKubeadm(first, "init --upload-certs", buildInitConfiguration(lab, first, secrets));
    const caHash = /sha256:[0-9a-f]{64}/.exec(output)?.[0];
    if (!caHash) throw new Error("kubeadm init printed no join command");

    const join = (host: LabHost): Promise<string> =>
      runKubeadm(host, "join", buildJoinConfiguration(host, first, secrets, caHash));
    const joinAll = async (): Promise<void> => {
      for (const host of otherControlPlanes) await join(host);
      await Promise.all(workers.map(join));
    };
    // Only the lab needs another Corefile, so that is done alongside and costs the baseline no time.
    const patch = JSON.stringify({ data: { Corefile: COREFILE } });
    await Promise.all([
      joinAll(),
      ssh(first, `${KUBECTL} -n kube-system patch configmap coredns --patch-file /dev/stdin`, patch),
    ]);

    const members = await waitForPodSubnets(ssh, first, [first, ...otherControlPlanes, ...workers]);
    await Promise.all(members.map((member) => ssh(member.host, buildMeshScript(member, members))));
  });
}

/** The controller manager assigns these a moment after a node registers. */
async function waitForPodSubnets(ssh: Ssh, first: LabHost, hosts: readonly LabHost[]): Promise<Member[]> {
  const readPodSubnets = async (): Promise<Member[]> => {
    const { items }: { items: { metadata: { name: string }; spec: { podCIDR?: string } }[] } = JSON.parse(
      await ssh(first, `${KUBECTL} get nodes -o json`),
    );
    return hosts.map((host) => ({
      host,
      podCidr: items.find((node) => node.metadata.name === host.name)?.spec.podCIDR ?? "",
    }));
  };
  const members = await readPodSubnets();
  const pendingNodes = members.filter((member) => !member.podCidr).map((member) => `node/${member.host.name}`);
  if (pendingNodes.length === 0) return members;
  await ssh(first, `${KUBECTL} wait --for=jsonpath={.spec.podCIDR} --timeout=120s ${pendingNodes.join(" ")}`);
  return readPodSubnets();
}
