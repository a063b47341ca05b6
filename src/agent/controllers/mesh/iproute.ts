import { difference } from "es-toolkit";
import { MESH } from "../../../blueprint/plugins/mesh/names.ts";
import type { MeshConfig } from "../../../protocol/agent-config.ts";
import { getAddressAt, getFamily } from "../../../util/address.ts";
import { runCommand, runJson } from "../../command.ts";

export interface Device<Settings = unknown> {
  address?: string;
  mtu: number;
  flags: string[];
  linkinfo?: { info_data?: Settings };
  addr_info: { local: string }[];
}

/** In the form in which `ip -json route` lists it. */
export interface Route {
  dst: string;
  gateway?: string;
  dev?: string;
  flags?: string[];
  type?: string;
  metric?: number;
}

/** A node's tunnel endpoint has the first address of its subnet, which is never assigned to a pod. */
export const getTunnelAddress = (subnet: string): string => getAddressAt(subnet, 0);

export async function readDevice<Settings>(name: string): Promise<Device<Settings> | undefined> {
  const listing = runJson<Device<Settings>[]>("ip", ["-json", "-details", "address", "show", "dev", name]);
  return (await listing.catch(() => []))[0];
}

/** Sets a tunnel device's addresses and MTU, and brings it up. `device` is undefined if it was just created. */
export function bringLinkUp(name: string, device: Device | undefined, { mtu, subnets }: MeshConfig): Promise<void> {
  const isUp = device?.mtu === mtu && device.flags.includes("UP");
  const missing = difference(subnets.map(getTunnelAddress), device?.addr_info.map(({ local }) => local) ?? []);
  return runBatch("ip", [
    ...(isUp ? [] : [`link set ${name} mtu ${mtu} up`]),
    ...missing.map((address) => `address replace ${address} dev ${name}${getFamily(address) === 6 ? " nodad" : ""}`),
  ]);
}

/** Replaces all managed routes with `desired`. */
export async function syncRoutes(desired: Route[]): Promise<void> {
  const live = await Promise.all(
    ["-4", "-6"].map((family) =>
      runJson<Route[]>("ip", [family, "-json", "route", "show", "proto", MESH.routeProtocol]),
    ),
  );
  await reconcileEntries("ip", "route", { live: live.flat().map(formatRoute), desired: desired.map(formatRoute) });
}

function formatRoute({ type, dst, gateway, dev, flags, metric }: Route): string {
  const onlink = flags?.includes("onlink") && "onlink";
  const words = type ? [type, dst, `metric ${metric}`] : [dst, gateway && `via ${gateway}`, `dev ${dev}`, onlink];
  return [...words, `proto ${MESH.routeProtocol}`].filter(Boolean).join(" ");
}

/** Deletes the `live` entries that are not `desired`, and adds the missing ones. */
export function reconcileEntries(
  executable: string,
  object: string,
  entries: { live: string[]; desired: string[] },
): Promise<void> {
  return runBatch(executable, [
    ...difference(entries.live, entries.desired).map((entry) => `${object} delete ${entry}`),
    ...difference(entries.desired, entries.live).map((entry) => `${object} replace ${entry}`),
  ]);
}

/**
 * Runs `commands` in one process, which continues after a failure so that one invalid peer does not affect the others.
 */
export async function runBatch(executable: string, commands: string[]): Promise<void> {
  if (commands.length > 0)
    await runCommand(executable, ["-force", "-batch", "-"], { input: `${commands.join("\n")}\n` });
}
