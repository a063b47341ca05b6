import { MESH } from "../../../blueprint/plugins/mesh/names.ts";
import type { MeshConfig, VxlanBackend } from "../../../protocol/agent-config.ts";
import { ADDRESS_BITS, parseCidr } from "../../../util/address.ts";
import { runJson } from "../../command.ts";
import { bringLinkUp, getTunnelAddress, readDevice, reconcileEntries, runBatch, syncRoutes } from "./iproute.ts";
import type { MeshPeer } from "./peers.ts";

const DEVICE = MESH.vxlan;

interface VxlanSettings {
  id: number;
  port: number;
  link: string;
  local?: string;
  local6?: string;
}

/** Derived from the node's first subnet, so that no node has to publish it and a reboot cannot change it. */
export function deriveMacAddress([subnet = ""]: string[]): string {
  const { family, first, prefix } = parseCidr(subnet);
  const index = (first >> BigInt(ADDRESS_BITS[family] - prefix)) & 0xffffffffn;
  return `02:48${index.toString(16).padStart(8, "0").replace(/../g, ":$&")}`;
}

export async function syncVxlan(config: MeshConfig, backend: VxlanBackend, peers: MeshPeer[]): Promise<void> {
  await syncDevice(config, backend);
  const subnets = peers.flatMap((peer) =>
    peer.subnets.map((dst) => ({ dst, gateway: getTunnelAddress(dst), mac: deriveMacAddress(peer.subnets) })),
  );
  const [fdbEntries, neighbours] = await Promise.all([
    runJson<{ mac: string; dst: string }[]>("bridge", ["-json", "fdb", "show", "dev", DEVICE]),
    runJson<{ dst: string; lladdr: string }[]>("ip", ["-json", "neighbour", "show", "dev", DEVICE, "nud", "permanent"]),
  ]);
  await reconcileEntries("bridge", "fdb", {
    live: fdbEntries.map(({ mac, dst }) => `${mac} dev ${DEVICE} dst ${dst} self`),
    desired: peers.map(({ subnets, address }) => `${deriveMacAddress(subnets)} dev ${DEVICE} dst ${address} self`),
  });
  await reconcileEntries("ip", "neighbour", {
    live: neighbours.map(({ dst, lladdr }) => `${dst} lladdr ${lladdr} dev ${DEVICE}`),
    desired: subnets.map(({ gateway, mac }) => `${gateway} lladdr ${mac} dev ${DEVICE}`),
  });
  // Routes last, so that no packet is sent before its FDB and neighbour entries exist.
  await syncRoutes(subnets.map(({ dst, gateway }) => ({ dst, gateway, dev: DEVICE, flags: ["onlink"] })));
}

async function syncDevice(config: MeshConfig, { vni, port }: VxlanBackend): Promise<void> {
  const device = await readDevice<VxlanSettings>(DEVICE);
  const tunnel = device?.linkinfo?.info_data;
  const hasDesiredSettings =
    tunnel?.id === vni &&
    tunnel.port === port &&
    tunnel.link === config.interface &&
    (tunnel.local ?? tunnel.local6) === config.address;
  const mac = deriveMacAddress(config.subnets);
  const settings = `vxlan id ${vni} dstport ${port} local ${config.address} dev ${config.interface} nolearning`;
  if (!hasDesiredSettings) {
    await runBatch("ip", [
      ...(device ? [`link delete ${DEVICE}`] : []),
      `link add ${DEVICE} address ${mac} type ${settings}`,
    ]);
  } else if (device?.address !== mac) await runBatch("ip", [`link set ${DEVICE} address ${mac}`]);
  await bringLinkUp(DEVICE, hasDesiredSettings ? device : undefined, config);
}
