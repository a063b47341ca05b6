import { createSocket } from "node:dgram";
import { setTimeout as sleep } from "node:timers/promises";
import { mapValues } from "es-toolkit";
import { tryCommand } from "../command.ts";
import { lookUpRoutes } from "./inspect.ts";

/** Its payload begins with a marker: the 32-bit run ID, then the 32-bit `id`. */
export interface Datagram {
  id: number;
  address: string;
  port: number;
  /** Of the whole IP packet. */
  size: number;
}

export const MARKER_BYTES = 8;
const HEADER_BYTES = { udp4: 28, udp6: 48 };
const COPY_COUNT = 3;
const SEND_INTERVAL_MS = 10;

export function buildMarker(run: number, id: number): Buffer {
  const marker = Buffer.alloc(MARKER_BYTES);
  marker.writeUInt32BE(run);
  marker.writeUInt32BE(id, 4);
  return marker;
}

export const getSocketType = (address: string): "udp4" | "udp6" => (address.includes(":") ? "udp6" : "udp4");

/**
 * There is no reply: the receiver is queried for what arrived, so that each direction is tested separately. Linux sets
 * Don't Fragment on a datagram that fits its route's MTU. Returns the path MTU that each address's route has afterwards.
 */
export async function sendDatagrams({
  run,
  datagrams,
}: {
  run: number;
  datagrams: Datagram[];
}): Promise<Record<string, number | undefined>> {
  // A cached path MTU may be stale, or come from a pod behind the peer's NAT. A narrow path reports its own again.
  await Promise.all(["-4", "-6"].map((family) => tryCommand("ip", [family, "route", "flush", "cache"])));
  // One socket per peer, since packets queued for an unresponsive neighbour would fill a shared socket's buffer.
  const addresses = new Set(datagrams.map(({ address }) => address));
  await Promise.all(
    [...addresses].map(async (address) => {
      const type = getSocketType(address);
      const socket = createSocket(type).on("error", () => {});
      await new Promise<void>((resolve) => socket.bind(resolve));
      for (let copy = 0; copy < COPY_COUNT; copy++) {
        for (const { id, port, size } of datagrams.filter((datagram) => datagram.address === address)) {
          const payload = Buffer.concat([buildMarker(run, id)], Math.max(MARKER_BYTES, size - HEADER_BYTES[type]));
          socket.send(payload, port, address, () => {});
        }
        await sleep(SEND_INTERVAL_MS);
      }
      socket.close();
    }),
  );
  return mapValues(await lookUpRoutes([...addresses], "route get"), (route) => route?.mtu);
}
