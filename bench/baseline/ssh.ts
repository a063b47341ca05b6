import { join } from "node:path";
import { execa } from "execa";
import type { Lab, LabHost } from "../../src/lab/index.ts";

export type Ssh = (host: LabHost, script: string, input?: string) => Promise<string>;

export const KUBECTL = "kubectl --kubeconfig /etc/kubernetes/admin.conf";

/** Passes `work` one multiplexed SSH connection to each host, all opened together at the start. */
export async function withSshConnections(lab: Lab, work: (ssh: Ssh) => Promise<void>): Promise<void> {
  const options = [
    ...["-F", "none", "-l", "root", "-i", lab.sshKey, "-o", `UserKnownHostsFile=${lab.knownHosts}`],
    ...["-o", "BatchMode=yes", "-o", "ControlMaster=auto", "-o", "ControlPersist=600"],
    ...["-S", join(lab.runtime, "baseline-%h")],
  ];
  const ssh: Ssh = async (host, script, input = "") =>
    (await execa("ssh", [...options, host.ipv4, `set -e\n${script}`], { input })).stdout;
  try {
    await Promise.all(lab.hosts.map((host) => ssh(host, "true")));
    await work(ssh);
  } finally {
    await Promise.all(lab.hosts.map((host) => execa("ssh", [...options, "-O", "exit", host.ipv4], { reject: false })));
  }
}

export function groupHostsByRole(lab: Lab): { first: LabHost; otherControlPlanes: LabHost[]; workers: LabHost[] } {
  const [first, ...otherControlPlanes] = lab.hosts.filter((host) => host.role === "control-plane");
  if (!first) throw new Error("the lab has no control plane");
  return { first, otherControlPlanes, workers: lab.hosts.filter((host) => host.role === "worker") };
}
