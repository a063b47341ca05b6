/** Brings keepalived and the packet filter to a `FloatingState`. */
import { existsSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { union, uniq } from "es-toolkit";
import {
  FLOATING,
  type FloatingAddress,
  type FloatingAddressesConfig,
  type FloatingState,
} from "../../../protocol/floating-addresses.ts";
import { getFamily } from "../../../util/address.ts";
import { waitFor } from "../../../util/wait.ts";
import { runCommand, splitLines, tryCommand } from "../../command.ts";
import { readText, writeText } from "../../files.ts";
import { listLinkAddresses, readFloatingState } from "../../floating-addresses.ts";
import { createTableReconciler } from "../../nftables.ts";
import { syncHostPortExemptions } from "./host-port-exemptions.ts";
import { formatDeletions, formatInstances, getTrackFileName, TRACK_VALUES } from "./keepalived-config.ts";
import { formatFloatingTable, listAddresses } from "./ruleset.ts";

/** Connections that outlast this are reset by the move. Paused clients retransmit their SYN within 3 s. */
const CONNECTION_DRAIN_SECONDS = 2;
const RELEASE_TIMEOUT_SECONDS = 2;
/** The longest skew before a backup takes a released address, and a margin. */
const TAKEOVER_MS = 500;

interface Handover {
  /** Handed to another node first, if this one holds them. */
  movingAddresses: string[];
  /** True while `up` updates this node, which is then a last resort for every address. */
  isReleased: boolean;
}

export type HostStateWriter = (state: FloatingState, handover: Handover) => Promise<void>;

function writeIfChanged(path: string, content: string): boolean {
  const isChanged = readText(path) !== content;
  if (isChanged) writeText(path, content, 0o600);
  return isChanged;
}

function writeTrackValue(entry: FloatingAddress, value: number): void {
  writeIfChanged(`${FLOATING.directory}/${getTrackFileName(entry)}`, `${value}\n`);
}

function getTrackValue({ ineligibleReason, isLastResort }: FloatingAddress, isReleased: boolean): number {
  if (ineligibleReason) return TRACK_VALUES.ineligible;
  return isLastResort || isReleased ? TRACK_VALUES.lastResort : TRACK_VALUES.eligible;
}

export function createHostStateWriter(config: FloatingAddressesConfig): HostStateWriter {
  const loadTable = createTableReconciler(FLOATING.table);
  const proxy = config.services?.proxy;
  // The previous daemon may have stopped between a write and its reload.
  let needsReload = true;
  let mayHaveExemptions = true;
  // Retired addresses stay filtered, and listed for deletion, until keepalived has removed them from the link.
  let known = readFloatingState()?.addresses ?? [];

  return async (state, { movingAddresses, isReleased }) => {
    const held = listLinkAddresses(config.interface);
    const current = listAddresses(state.addresses);
    const retired = known.filter(({ address }) => held.includes(address) && !current.includes(address));
    known = [...state.addresses, ...retired];
    const loadRules = (paused: string[]): Promise<void> =>
      loadTable(formatFloatingTable(known, paused, proxy === "ipvs"));
    const moving = state.addresses.filter(
      ({ address, peers }) => movingAddresses.includes(address) && held.includes(address) && peers.length > 0,
    );
    // Giving an address up must not depend on any command below.
    for (const entry of state.addresses.filter(({ ineligibleReason }) => ineligibleReason))
      writeTrackValue(entry, TRACK_VALUES.ineligible);
    if (moving.length > 0) {
      await loadRules(listAddresses(moving));
      await handOver(config.interface, moving);
    }
    await loadRules([]);
    writeIfChanged(FLOATING.deletions, formatDeletions(config, union(current, listAddresses(retired))));
    writeIfChanged(FLOATING.state, JSON.stringify(state));
    for (const entry of state.addresses) writeTrackValue(entry, getTrackValue(entry, isReleased));
    if (writeIfChanged(FLOATING.instances, formatInstances(config, state.addresses))) needsReload = true;
    if (needsReload) await runCommand("systemctl", ["try-reload-or-restart", "--no-block", FLOATING.unit]);
    needsReload = false;
    const exempt = proxy === "nftables" ? listAddresses(known.filter(({ service }) => service)) : [];
    if (mayHaveExemptions || exempt.length > 0) await syncHostPortExemptions(exempt);
    mayHaveExemptions = exempt.length > 0;
  };
}

/** Neither wait is an error: an address must move even under long connections, and keepalived may be down. */
async function handOver(link: string, moving: FloatingAddress[]): Promise<void> {
  const addresses = listAddresses(moving);
  await waitFor("connections to finish", { timeoutSeconds: CONNECTION_DRAIN_SECONDS }, async () => {
    if (await hasOpenConnections(addresses)) throw new Error("connections are open");
  }).catch(() => {});
  for (const entry of moving) writeTrackValue(entry, TRACK_VALUES.ineligible);
  await waitFor("keepalived to release the addresses", { timeoutSeconds: RELEASE_TIMEOUT_SECONDS }, async () => {
    if (listLinkAddresses(link).some((address) => addresses.includes(address))) throw new Error("an address is held");
  }).catch(() => {});
  await sleep(TAKEOVER_MS);
}

async function hasOpenConnections(addresses: string[]): Promise<boolean> {
  const listings = uniq(addresses.map(getFamily)).map((family) =>
    runCommand("conntrack", ["-L", "-f", `ipv${family}`, "-p", "tcp"]),
  );
  return (await Promise.all(listings))
    .flatMap(splitLines)
    .some((line) => addresses.includes(/ (?:SYN_SENT|SYN_RECV|ESTABLISHED) src=\S+ dst=(\S+)/.exec(line)?.[1] ?? ""));
}

/** For a host that is no longer a candidate. Stopping the unit has already deleted the addresses. */
export async function removeHostState(): Promise<void> {
  if (!existsSync(FLOATING.directory)) return;
  await syncHostPortExemptions([]);
  await tryCommand("nft", ["delete", "table", ...FLOATING.table.split(" ")]);
  rmSync(FLOATING.directory, { recursive: true });
}
