import { chunk } from "es-toolkit";
import { MESH } from "../../../blueprint/plugins/mesh/names.ts";
import type { MeshConfig, WireguardBackend } from "../../../protocol/agent-config.ts";
import { runCommand } from "../../command.ts";
import { readText, writeText } from "../../files.ts";
import { bringLinkUp, type Route, readDevice, runBatch, syncRoutes } from "./iproute.ts";
import type { MeshPeer } from "./peers.ts";
import { diffPeers, parseDump } from "./wireguard-peers.ts";

const DEVICE = MESH.wireguard;
/** Keeps a command line well below the kernel's limit. */
const PEER_BATCH_SIZE = 200;

/** Returns the node's public key. The private key is generated on first use and never leaves the host. */
export async function ensurePublicKey(): Promise<string> {
  let privateKey = readText(MESH.privateKey);
  if (!privateKey) {
    privateKey = await runCommand("wg", ["genkey"]);
    writeText(MESH.privateKey, privateKey, 0o600, { durable: true });
  }
  return (await runCommand("wg", ["pubkey"], { input: privateKey })).trim();
}

export async function syncWireguard(
  config: MeshConfig,
  { port, userspace }: WireguardBackend,
  publicKey: string,
  peers: MeshPeer[],
): Promise<void> {
  // Routes are deleted with their device. Pod traffic must not then follow the default route unencrypted.
  const blackholeRoutes = config.podCidrs.map((dst): Route => ({ type: "blackhole", dst, metric: 2 ** 16 }));
  const device = await readDevice(DEVICE);
  if (!device) {
    await syncRoutes(blackholeRoutes);
    if (userspace) throw new Error(`waiting for wireguard-go to create ${DEVICE}`);
    await runBatch("ip", [`link add ${DEVICE} type wireguard`]);
  }
  const live = parseDump(await runCommand("wg", ["show", DEVICE, "dump"]));
  if (live.publicKey !== publicKey || live.port !== port) {
    await runCommand("wg", ["set", DEVICE, "private-key", MESH.privateKey, "listen-port", String(port)]);
  }
  await bringLinkUp(DEVICE, device, config);
  await syncRoutes([
    ...blackholeRoutes,
    ...peers.flatMap(({ subnets }) => subnets.map((dst) => ({ dst, dev: DEVICE }))),
  ]);
  for (const changes of chunk(diffPeers(peers, port, { ...live, publicKey }), PEER_BATCH_SIZE)) {
    await runCommand("wg", ["set", DEVICE, ...changes.flat()]);
  }
}
