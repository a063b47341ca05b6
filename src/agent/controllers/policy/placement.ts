import { coversRange } from "../../../policy/blocks.ts";
import type { Namespace, Pod } from "../../../policy/model.ts";
import type { PolicyConfig } from "../../../protocol/agent-config.ts";
import { parseCidr } from "../../../util/address.ts";
import type { Attachment } from "./attachments.ts";

/** The pods that have addresses. No two of them share an address. */
export interface Placement {
  local: Pod[];
  remote: Pod[];
}

export interface Cluster {
  /** By "namespace/name". */
  pods: ReadonlyMap<string, Pod>;
  namespaces: ReadonlyMap<string, Namespace>;
}

/** The pod with the attachment's UID, once its namespace's labels are known too. */
export function findAttachedPod({ pod: name, uid }: Attachment, { pods, namespaces }: Cluster): Pod | undefined {
  const pod = pods.get(name);
  return pod?.uid === uid && namespaces.has(pod.namespace) ? pod : undefined;
}

/** Returns a function that finds the owner of each address. The API is trusted only for other nodes' subnets. */
export function createPodLocator(config: PolicyConfig): (cluster: Cluster, admitted: Attachment[]) => Placement {
  const [ranges, subnets] = [config.podCidrs.map(parseCidr), config.subnets.map(parseCidr)];
  const isRemote = (text: string): boolean => {
    const address = parseCidr(text);
    return coversRange(ranges, address) && !coversRange(subnets, address);
  };
  const isRemoteByPod = new WeakMap<Pod, boolean>();

  return (cluster, admitted) => {
    const podsByAddress = new Map<string, Pod>();
    const remote = new Set<Pod>();
    for (const pod of cluster.pods.values()) {
      if (!isRemoteByPod.has(pod))
        isRemoteByPod.set(pod, !pod.hostNetwork && pod.addresses.length > 0 && pod.addresses.every(isRemote));
      if (!isRemoteByPod.get(pod)) continue;
      remote.add(pod);
      for (const address of pod.addresses) {
        // One of the two is stale, as after a reboot. Both are ignored until the API resolves the conflict.
        const conflicting = podsByAddress.get(address);
        if (conflicting) for (const candidate of [conflicting, pod]) remote.delete(candidate);
        podsByAddress.set(address, pod);
      }
    }
    const local = admitted.flatMap((attachment) => {
      const pod = findAttachedPod(attachment, cluster);
      return pod ? [{ ...pod, addresses: attachment.addresses }] : [];
    });
    return { local, remote: [...remote] };
  };
}
