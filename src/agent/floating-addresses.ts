/** This host's floating addresses, as the daemon has published them. */
import { globSync, statSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { FLOATING, type FloatingState } from "../protocol/floating-addresses.ts";
import { readJsonIfValid, readText } from "./files.ts";

export function readFloatingState(): FloatingState | undefined {
  return readJsonIfValid(FLOATING.state);
}

/** By link, since IPVS also puts every Service's address on a link of its own. */
export function listLinkAddresses(link: string): string[] {
  return (networkInterfaces()[link] ?? []).map(({ address }) => address);
}

/** The router IDs of another keepalived on this host that uses unicast, and so would receive Hawser's advertisements. */
export function listUnmanagedRouterIds(): number[] {
  const paths = globSync("/etc/keepalived/**/*.conf").filter((path) =>
    statSync(path, { throwIfNoEntry: false })?.isFile(),
  );
  const text = paths
    .map(readText)
    .join("\n")
    .replace(/[#!].*/g, "");
  if (!text.includes("unicast_peer")) return [];
  return [...text.matchAll(/\bvirtual_router_id\s+(\d+)/g)].map(([, id]) => Number(id));
}
