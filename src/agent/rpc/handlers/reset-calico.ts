/** Calico's state that outlives its links. It is found on the host, so a record of Hawser 0.1.0 is sufficient. */
import { partition } from "es-toolkit";
import type { CleanupTargets } from "../../../state/host-facts.ts";
import { cidrContains, getFamily } from "../../../util/address.ts";
import { runCommand, runJson } from "../../command.ts";

/** Among the cleanup targets of `calico` on every backend, and of no other plugin. */
const WIREGUARD_LINK = "wireguard.cali";
const WIREGUARD_RULE_PRIORITY = 99;
const IPIP_LINK = "tunl0";

export async function resetCalicoRouting({ links, routes: podCidrs = [] }: CleanupTargets): Promise<void> {
  if (!links.includes(WIREGUARD_LINK)) return;
  for (const podCidr of podCidrs) {
    await removeWireguardRules(podCidr);
    if (getFamily(podCidr) === 4) await resetIpipLink(podCidr);
  }
}

/** Felix allocates the mark and the table at run time. The table retains its `throw` routes. */
async function removeWireguardRules(podCidr: string): Promise<void> {
  type Rule = { priority: number; not?: null; fwmark?: string; fwmask?: string; table: string };
  const family = `-${getFamily(podCidr)}`;
  for (const { priority, not, fwmark, fwmask, table } of await runJson<Rule[]>("ip", ["-json", family, "rule"])) {
    if (priority !== WIREGUARD_RULE_PRIORITY || not === undefined || !fwmark || fwmark !== fwmask) continue;
    // `ip` fails for a table that has never had a route.
    await runCommand("ip", [family, "route", "flush", "table", table, "root", podCidr]).catch(() => {});
    const selector = ["priority", String(priority), "not", "fwmark", `${fwmark}/${fwmask}`];
    await runCommand("ip", [family, "rule", "delete", ...selector, "table", table]);
  }
}

/** The link cannot be deleted. While it is up, it decapsulates packets from any sender. */
async function resetIpipLink(podCidr: string): Promise<void> {
  type Link = { ifname?: string; addr_info?: { local: string; prefixlen: number }[] };
  const links = await runJson<Link[]>("ip", ["-json", "-4", "address"]);
  const addresses = links.find(({ ifname }) => ifname === IPIP_LINK)?.addr_info ?? [];
  const [managed, unmanaged] = partition(addresses, ({ local }) => cidrContains(podCidr, local));
  for (const { local, prefixlen } of managed)
    await runCommand("ip", ["address", "delete", `${local}/${prefixlen}`, "dev", IPIP_LINK]);
  if (managed.length > 0 && unmanaged.length === 0) await runCommand("ip", ["link", "set", IPIP_LINK, "down"]);
}
