import type { Machine } from "../agent/rpc/handlers/machine.ts";
import type { HostState } from "../agent/rpc/handlers/observe.ts";
import { compareVersions } from "../catalog/version.ts";

export const MIN_KERNEL_VERSION = "5.13";

export const MIN_NFT_VERSION = "1.0.0";

export type Platform = Pick<HostState, "nftVersion" | "unmanagedContainerd"> & {
  machine: Pick<Machine, "kernel" | "cgroupV1">;
};

/** Returns the reason that a host does not support kube-proxy's nftables mode, if any. */
export function findNftablesBlocker({ machine: { kernel }, nftVersion }: Platform): string | undefined {
  if (compareVersions(kernel, MIN_KERNEL_VERSION) < 0) {
    return `the kernel version is ${kernel}, and kube-proxy's nftables mode needs ${MIN_KERNEL_VERSION}`;
  }
  if (nftVersion && compareVersions(nftVersion, MIN_NFT_VERSION) < 0) {
    return `the nft version is ${nftVersion}, and one older than ${MIN_NFT_VERSION} can crash on the rules of kube-proxy's nftables mode`;
  }
  return undefined;
}
