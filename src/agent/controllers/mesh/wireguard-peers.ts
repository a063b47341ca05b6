/** Computes the arguments for `wg set` from the nodes and the device's state. */
import { isDeepStrictEqual } from "node:util";
import { getNetworkCidr, joinHostPort } from "../../../util/address.ts";
import { splitLines } from "../../command.ts";
import type { MeshPeer } from "./peers.ts";

/**
 * With any keepalive, a device starts a handshake as soon as a peer is added, so peers detect a restart immediately.
 */
const KEEPALIVE_SECONDS = "600";
const KEY = /^[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=$/;

interface PeerSettings {
  endpoint: string;
  allowed: string[];
}

export interface WireguardState {
  publicKey: string;
  port: number;
  peers: Map<string, PeerSettings>;
}

/** Parses `wg show DEVICE dump`, omitting the private key. */
export function parseDump(dump: string): WireguardState {
  const [[, publicKey = "", port] = [], ...rows] = splitLines(dump).map((line) => line.split("\t"));
  const peers = rows.map(
    ([key = "", , endpoint = "", allowed = ""]) => [key, { endpoint, allowed: allowed.split(",").sort() }] as const,
  );
  return { publicKey, port: Number(port), peers: new Map(peers) };
}

/** One list of arguments for each peer that must change. Untouched peers keep their sessions. */
export function diffPeers(peers: MeshPeer[], port: number, live: WireguardState): string[][] {
  const peersWithKey = peers.filter(
    ({ wireguardKey = "" }) => KEY.test(wireguardKey) && wireguardKey !== live.publicKey,
  );
  const desired = new Map<string, PeerSettings>();
  for (const [key, candidates] of Map.groupBy(peersWithKey, ({ wireguardKey = "" }) => wireguardKey)) {
    // A node that publishes another node's key must not disconnect that node, so the key stays with its current owner.
    const allowedIps = live.peers.get(key)?.allowed ?? [];
    const owner = candidates.find(
      ({ subnets }) => candidates.length === 1 || subnets.some((subnet) => allowedIps.includes(subnet)),
    );
    if (owner) desired.set(key, buildPeerSettings(owner, port));
  }
  const removals = [...live.peers.keys()].filter((key) => !desired.has(key)).map((key) => ["peer", key, "remove"]);
  const updates = [...desired]
    .filter(([key, settings]) => !isDeepStrictEqual(settings, live.peers.get(key)))
    .map(([key, { endpoint, allowed }]) => [
      ...["peer", key, "endpoint", endpoint, "allowed-ips", allowed.join(",")],
      ...["persistent-keepalive", KEEPALIVE_SECONDS],
    ]);
  return [...removals, ...updates];
}

function buildPeerSettings({ address, addresses, subnets, declared }: MeshPeer, port: number): PeerSettings {
  // A node may also send to local pods from its own address. Only an address that `up` observed is trusted.
  const nodeCidrs = declared ? addresses.map(getNetworkCidr) : [];
  return { endpoint: joinHostPort(address, port), allowed: [...subnets, ...nodeCidrs].sort() };
}
