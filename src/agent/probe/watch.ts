import { createSocket, type Socket } from "node:dgram";
import { once } from "node:events";
import { createServer, type Server } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { uniq } from "es-toolkit";
import { runJson } from "../command.ts";
import { isListening } from "./attempt.ts";
import { buildMarker, getSocketType, MARKER_BYTES } from "./datagrams.ts";
import { loadTemporaryTable } from "./temporary.ts";

export interface Watch {
  run: number;
  address: string;
  /** Ports are bound only on an unprovisioned host. On a node, that could prevent their owner from restarting. */
  unprovisioned: boolean;
  tcp: number[];
  udp: number[];
  /** The IDs of the expected datagrams. */
  ids: number[];
}

export interface PortStates {
  /** On an unprovisioned host: ports that another process has bound, as "TCP 6443". */
  portsInUse: string[];
  /** On a node: TCP ports on which nothing listens. */
  closedPorts: number[];
}

interface Watcher {
  expected: number[];
  listReceived(): Promise<number[]>;
  close(): Promise<unknown>;
}

const LATE_DATAGRAM_WAIT_MS = 150;
const RETRY_MS = 50;
const watchers = new Map<number, Watcher>();

/** Starts receiving probes, until `endWatch`. */
export async function watchPorts(watch: Watch): Promise<PortStates> {
  const portsInUse: string[] = [];
  const listening = await Promise.all(watch.tcp.map((port) => watch.unprovisioned || isListening(watch.address, port)));
  if (watch.unprovisioned) watchers.set(watch.run, await listenOnPorts(watch, portsInUse));
  else if (watch.ids.length > 0) watchers.set(watch.run, await countDatagrams(watch));
  return { portsInUse: portsInUse, closedPorts: watch.tcp.filter((_, index) => !listening[index]) };
}

/** Returns the IDs of the received datagrams, and restores the host's state. */
export async function endWatch({ run }: { run: number }): Promise<number[]> {
  const watcher = watchers.get(run);
  if (!watcher) return [];
  watchers.delete(run);
  try {
    const first = await watcher.listReceived();
    if (first.length >= watcher.expected.length) return first;
    await sleep(LATE_DATAGRAM_WAIT_MS);
    return await watcher.listReceived();
  } finally {
    await watcher.close();
  }
}

async function listenOnPorts({ run, address, tcp, udp, ids }: Watch, portsInUse: string[]): Promise<Watcher> {
  const type = getSocketType(address);
  const receivedIds = new Set<number>();
  const recordDatagram = (payload: Buffer): void => {
    if (payload.length >= MARKER_BYTES && payload.readUInt32BE() === run) receivedIds.add(payload.readUInt32BE(4));
  };
  const sockets: (Server | Socket)[] = [];
  const bindPort = async (name: string, openSocket: () => Server | Socket): Promise<void> => {
    // Twice, since kubeadm's preflight holds some of these ports for an instant.
    for (const delayMs of [0, RETRY_MS]) {
      if (delayMs) await sleep(delayMs);
      const socket = openSocket();
      sockets.push(socket);
      const error = await once(socket, "listening").then(
        () => undefined,
        (error: NodeJS.ErrnoException) => error,
      );
      if (!error) return;
      if (error.code !== "EADDRINUSE") throw error;
    }
    portsInUse.push(name);
  };
  const wildcardAddress = type === "udp6" ? "::" : "0.0.0.0";
  await Promise.all([
    ...tcp.map((port) =>
      bindPort(`TCP ${port}`, () => createServer((connection) => connection.destroy()).listen(port, wildcardAddress)),
    ),
    ...udp.map((port) => bindPort(`UDP ${port}`, () => createSocket(type).on("message", recordDatagram).bind(port))),
  ]);
  return {
    expected: ids,
    listReceived: async () => [...receivedIds],
    close: () => Promise.all(sockets.map((socket) => new Promise<void>((resolve) => socket.close(() => resolve())))),
  };
}

interface CountingRule {
  rule?: { comment: string; expr: { counter?: { packets: number } }[] };
}

/** The tunnel has bound its port, so marked datagrams are counted after the last of the host's firewall chains. */
async function countDatagrams({ run: id, ids }: Watch): Promise<Watcher> {
  const table = `hawser_probe_${id}`;
  const rules = uniq(ids).map(
    (datagramId) =>
      `meta l4proto udp @th,64,64 0x${buildMarker(id, datagramId).toString("hex")} counter drop comment "${datagramId}"`,
  );
  const chain = `chain input {\ntype filter hook input priority 2000000000\n${rules.join("\n")}\n}`;
  const deleteTable = await loadTemporaryTable(table, chain);
  return {
    expected: ids,
    async listReceived() {
      const { nftables } = await runJson<{ nftables: CountingRule[] }>("nft", [
        "--json",
        "list",
        "table",
        "inet",
        table,
      ]);
      return nftables.flatMap(({ rule }) =>
        rule?.expr.some(({ counter }) => counter?.packets) ? [Number(rule.comment)] : [],
      );
    },
    close: deleteTable,
  };
}
