import { networkInterfaces } from "node:os";
import { uniq } from "es-toolkit";
import { FLOATING, type FloatingAddress, type FloatingState } from "../../../protocol/floating-addresses.ts";
import { runJson } from "../../command.ts";
import { listLinkAddresses, readFloatingState } from "../../floating-addresses.ts";
import { readRecord } from "../../record.ts";
import { resolveNeighbors } from "../neighbors.ts";

export interface ObservedAddress extends Omit<FloatingAddress, "ports" | "peers"> {
  isHeld: boolean;
  /** The MAC address that responds for it, as seen from this host. Null if none does, and absent if not probed. */
  responder?: string | null;
}

export interface FloatingHealth extends Pick<FloatingState, "pending" | "isSynced"> {
  addresses: ObservedAddress[];
  /** Of all of this host's links, since Linux responds to ARP on any of them. */
  macAddresses: string[];
}

/** Returns undefined on a host that is no candidate for any address. */
export async function inspectFloatingAddresses(): Promise<FloatingHealth | undefined> {
  if (!readRecord()?.units.includes(FLOATING.unit)) return undefined;
  const state = readFloatingState();
  if (!state) return { addresses: [], pending: [], isSynced: false, macAddresses: [] };
  const held = listLinkAddresses(state.interface);
  const local = Object.keys(networkInterfaces()).flatMap(listLinkAddresses);
  const remote = state.addresses.filter(({ address, lacksEndpoints }) => !local.includes(address) && !lacksEndpoints);
  const [neighbors, links] = await Promise.all([
    resolveNeighbors({ link: state.interface, addresses: remote.map(({ address }) => address) }),
    runJson<{ address?: string }[]>("ip", ["-json", "link"]),
  ]);
  return {
    addresses: state.addresses.map(({ ports: _, peers: __, ...entry }) => ({
      ...entry,
      isHeld: held.includes(entry.address),
      responder: neighbors[entry.address],
    })),
    pending: state.pending,
    isSynced: state.isSynced,
    macAddresses: uniq(links.flatMap(({ address }) => address ?? [])),
  };
}
