import type { LabHost } from "../../src/lab/index.ts";
import { POD_CIDR } from "./config.ts";

export interface Member {
  host: LabHost;
  podCidr: string;
}

const MTU = 1450;
const getTunnelAddress = ({ podCidr }: Member): string => podCidr.replace(/\/.*/, "");
const getTunnelMac = ({ host }: Member): string => host.mac.replace(/^02/, "06");

/** A minimal cross-node pod network: one script for each host, with no daemon and no image. */
export function buildMeshScript(self: Member, members: readonly Member[]): string {
  const peers = members
    .filter((member) => member !== self)
    .flatMap((peer) => [
      `bridge fdb add ${getTunnelMac(peer)} dev vxlan0 dst ${peer.host.ipv4}`,
      `ip neighbour add ${getTunnelAddress(peer)} lladdr ${getTunnelMac(peer)} dev vxlan0`,
      `ip route add ${peer.podCidr} via ${getTunnelAddress(peer)} dev vxlan0 onlink`,
    ]);
  const ipam = { type: "host-local", subnet: self.podCidr };
  const bridge = { type: "bridge", bridge: "cni0", isDefaultGateway: true, hairpinMode: true, mtu: MTU, ipam };
  return [
    `ip link add vxlan0 address ${getTunnelMac(self)} mtu ${MTU} type vxlan id 1 local ${self.host.ipv4} dstport 8472 nolearning`,
    `ip address add ${getTunnelAddress(self)}/32 dev vxlan0`,
    "ip link set vxlan0 up",
    ...peers,
    `iptables -t nat -A POSTROUTING -s ${POD_CIDR} ! -d ${POD_CIDR} -j MASQUERADE`,
    "mkdir -p /etc/cni/net.d",
    `echo '${JSON.stringify({ cniVersion: "1.0.0", name: "baseline", plugins: [bridge] })}' >/etc/cni/net.d/10-baseline.conflist`,
  ].join("\n");
}
