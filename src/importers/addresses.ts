/** The API's virtual IP, and the addresses of LoadBalancer Services. */
import { partition, union } from "es-toolkit";
import { isAddress } from "../util/address.ts";
import { convertSans, withoutHostBits } from "./common.ts";
import type { Draft } from "./draft.ts";
import type { Setting } from "./setting.ts";

export const BGP_REASON = "Hawser announces addresses only on the nodes' link; for BGP, list MetalLB under addons";

const IN_USE =
  "`up` refuses an address that is in use, so stop the old cluster's announcements first, or choose another";

/** `names` may include DNS names. As `kubernetes.endpoint`, a virtual IP would make every node depend on it. */
export function convertVirtualIp(draft: Draft, setting: Setting, names: string[], usesBgp = false): void {
  const address = usesBgp ? undefined : names.find(isAddress);
  const others = names.filter((name) => name !== address);
  draft.carry("kubernetes.virtualIp", setting, address);
  if (address) setting.note(`the virtual IP ${address} is kubernetes.virtualIp. ${IN_USE}`, "high");
  if (others.length > 0) {
    convertSans(draft, setting, others);
    const reason = usesBgp ? BGP_REASON : "kubernetes.virtualIp takes one IP address";
    setting.note(`${others.join(", ")} is in kubernetes.sans, and is not announced: ${reason}`, "high");
  }
  if (names.length === 0) setting.note("no address was found; set kubernetes.virtualIp", "high");
  setting.accept();
}

/** `ranges` holds ranges or CIDRs. `autoAssign` is MetalLB's setting for the pool. */
export function convertAddressPool(draft: Draft, ranges: Setting, autoAssign?: Setting): void {
  const [entries, invalid] = partition(ranges.texts().map(withoutHostBits), (text) => /^[\da-f:./ -]+$/i.test(text));
  if (invalid.length > 0) ranges.note(`${invalid.length} of the entries are not addresses, and are omitted`, "high");
  if (entries.length === 0) return;
  draft.assume({ "loadBalancer.addresses": union(draft.list("loadBalancer.addresses"), entries) });
  ranges.note(`the pool is in loadBalancer.addresses. ${IN_USE}`);
  if (autoAssign?.flag() === false)
    autoAssign.skip("Hawser has one pool, so any Service may get one of these addresses", "high");
}
