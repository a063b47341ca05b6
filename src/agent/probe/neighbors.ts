import { createSocket } from "node:dgram";
import { setTimeout as sleep } from "node:timers/promises";
import { chunk } from "es-toolkit";
import { runJson, signal, tryCommand } from "../command.ts";
import { getSocketType } from "./datagrams.ts";

const DISCARD_PORT = 9;
/** Long enough for the kernel's second request. */
const TIMEOUT_MS = 1200;
const POLL_INTERVAL_MS = 100;
/** By default the kernel's table has 1024 entries for each family. */
const BATCH_SIZE = 256;

/** By address: the MAC address that responded to ARP or neighbor discovery, or null if none did. */
export type Neighbors = Record<string, string | null>;

/** Has the kernel resolve `addresses` again, by sending a datagram to each. They must not be this host's own. */
export async function resolveNeighbors({ link, addresses }: { link: string; addresses: string[] }): Promise<Neighbors> {
  const neighbors: Neighbors = {};
  for (const batch of chunk(addresses, BATCH_SIZE)) {
    await deleteEntries(link, batch);
    // One socket each, since datagrams that wait for a response would fill a shared socket's buffer.
    const sockets = batch.map((address) => {
      const socket = createSocket(getSocketType(address)).on("error", () => {});
      socket.send("", DISCARD_PORT, address, () => {});
      return socket;
    });
    try {
      Object.assign(neighbors, await readEntries(link, batch));
    } finally {
      for (const socket of sockets) socket.close();
    }
    await deleteEntries(
      link,
      batch.filter((address) => !neighbors[address]),
    );
  }
  return neighbors;
}

async function deleteEntries(link: string, addresses: string[]): Promise<void> {
  const input = addresses.map((address) => `neighbour delete ${address} dev ${link}\n`).join("");
  if (input) await tryCommand("ip", ["-force", "-batch", "-"], { input });
}

async function readEntries(link: string, addresses: string[]): Promise<Neighbors> {
  const deadline = performance.now() + TIMEOUT_MS;
  for (;;) {
    await sleep(POLL_INTERVAL_MS, undefined, { signal });
    const isLastAttempt = performance.now() > deadline;
    const table = await runJson<{ dst: string; lladdr?: string }[]>("ip", ["-json", "neighbour", "show", "dev", link]);
    const entries = addresses.map(
      (address) => [address, table.find(({ dst }) => dst === address)?.lladdr ?? null] as const,
    );
    if (isLastAttempt || entries.every(([, mac]) => mac)) return Object.fromEntries(entries);
  }
}
