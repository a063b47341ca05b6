import { Host } from "../../../src/agent/rpc/client.ts";

/** The most round trips to any host during `action`: one login, and each call made while no other was in flight. */
export async function countRoundTrips(action: () => Promise<unknown>): Promise<number> {
  const hosts = new Map<Host, { pendingCount: number; roundTripCount: number }>();
  const { call } = Host.prototype;
  Host.prototype.call = function (this: Host, ...args) {
    const counts = hosts.getOrInsert(this, { pendingCount: 0, roundTripCount: 1 });
    if (counts.pendingCount++ === 0) counts.roundTripCount++;
    return Reflect.apply(call, this, args).finally(() => counts.pendingCount--);
  };
  try {
    await action();
  } finally {
    Host.prototype.call = call;
  }
  return Math.max(...hosts.values().map(({ roundTripCount }) => roundTripCount));
}
