/** Reads how a node's pod network is set up, for a cluster that has no cluster.yaml. */
import { cidrContains } from "../../util/address.ts";
import { runCommand, runJson } from "../command.ts";
import { readSysctl } from "../kernel.ts";
import { observeMachine } from "../rpc/handlers/machine.ts";

export interface Tunnel {
  name: string;
  /** As `ip link` names it, such as "vxlan". */
  kind?: string;
  /** The MTU of pod packets. */
  mtu: number;
  udpPort?: number;
}

export interface HostNetwork {
  /** The interface that has the node's address. */
  link?: { name: string; mtu: number };
  /** The interface through which other nodes' pods are reached, unless that is `link`. */
  tunnel?: Tunnel;
  /** The bridge that has an address in the node's pod subnet. */
  podBridge?: string;
  sysctls: Record<string, string | undefined>;
}

export interface HostNetworkRequest {
  address: string;
  podCidrs: string[];
  /** An address in another node's pod subnet. */
  remotePodAddress?: string;
  sysctls: string[];
}

interface IpLink {
  ifname: string;
  mtu: number;
  linkinfo?: { info_kind?: string; info_data?: { port?: number } };
}

/** Calico ignores the Nodes' pod subnets, so its tunnels cannot be found by a route to one. */
const CALICO_TUNNELS = ["wireguard.cali", "vxlan.calico", "vxlan-v6.calico", "tunl0"];

export async function inspectPodNetwork(request: HostNetworkRequest): Promise<HostNetwork> {
  const { address, podCidrs, remotePodAddress } = request;
  const [ipLinks, [route]] = await Promise.all([
    runJson<IpLink[]>("ip", ["-json", "-details", "link", "show", "up"]),
    remotePodAddress
      ? runJson<{ dev?: string; metrics?: { mtu?: number }[] }[]>("ip", [
          "-json",
          "route",
          "get",
          "fibmatch",
          remotePodAddress,
        ]).catch(() => [])
      : [],
  ]);
  const findIpLink = (name?: string): IpLink | undefined => ipLinks.find(({ ifname }) => ifname === name);
  const listLinksIn = (ranges: string[]): IpLink[] =>
    observeMachine()
      .links.filter(({ addresses }) =>
        addresses.some((cidr) => ranges.some((range) => cidrContains(range, cidr.replace(/\/.*/, "")))),
      )
      .flatMap(({ name }) => findIpLink(name) ?? []);
  const [link] = listLinksIn([address]);
  const routedLink = route?.dev === link?.ifname ? undefined : findIpLink(route?.dev);
  const tunnel = CALICO_TUNNELS.map(findIpLink).find(Boolean) ?? routedLink;
  return {
    link: link && { name: link.ifname, mtu: link.mtu },
    tunnel: tunnel && (await describeTunnel(tunnel, route?.metrics?.find(({ mtu }) => mtu)?.mtu)),
    podBridge: listLinksIn(podCidrs).find(({ linkinfo }) => linkinfo?.info_kind === "bridge")?.ifname,
    sysctls: Object.fromEntries(request.sysctls.map((key) => [key, readSysctl(key)])),
  };
}

async function describeTunnel({ ifname: name, mtu, linkinfo }: IpLink, routeMtu = mtu): Promise<Tunnel> {
  const kind = linkinfo?.info_kind;
  if (kind === "vxlan" || kind === "geneve") return { name, kind, mtu: routeMtu, udpPort: linkinfo?.info_data?.port };
  // wireguard-go's device is of the kind "tun".
  const udpPort = Number(await runCommand("wg", ["show", name, "listen-port"]).catch(() => ""));
  return udpPort ? { name, kind: "wireguard", mtu: routeMtu, udpPort } : { name, kind, mtu: routeMtu };
}
