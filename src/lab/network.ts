import { existsSync } from "node:fs";
import { mkdir, readdir, rm, stat, writeFile } from "node:fs/promises";
import { range } from "es-toolkit";
import ipaddr from "ipaddr.js";
import { HawserError } from "../util/errors.ts";
import { type Addresses, getSubnetCidrs, type Lab, type LabHost, type LabPaths, PREFIX } from "./layout.ts";
import { killProcess, runCommand } from "./system.ts";

/** Links in the gateway's namespace, beside one port for each host that has the host's name. */
export const BRIDGE = "lab.bridge";
export const UPLINK = "lab.uplink";

const GATEWAY_SYSCTLS = [
  // It forwards but has no route out, so that a stray packet is refused at once instead of timing out.
  ...[
    "net.ipv4.ip_forward=1",
    "net.ipv6.conf.all.forwarding=1",
    "net.ipv4.icmp_ratemask=0",
    "net.ipv6.icmp.ratelimit=0",
  ],
  ...["net.bridge.bridge-nf-call-iptables=0", "net.bridge.bridge-nf-call-ip6tables=0"],
];

/** Whether one of the lab's subnets overlaps none of `routes`. Default routes, whole or split in two, do not count. */
export function isFree(subnet: number, routes: readonly string[]): boolean {
  const usedRanges = routes
    .filter((route) => route !== "default")
    .map((route) => ipaddr.parseCIDR(route.includes("/") ? route : `${route}/${route.includes(":") ? 128 : 32}`))
    .filter(([, prefix]) => prefix > 1);
  return Object.values(getSubnetCidrs(subnet)).every((cidr) => {
    const [base, prefix] = ipaddr.parseCIDR(cidr);
    return !usedRanges.some(
      ([other, length]) => other.kind() === base.kind() && base.match(other, Math.min(prefix, length)),
    );
  });
}

export function findFreeSubnet(routes: readonly string[]): number {
  const subnet = range(1, 256).find((candidate) => isFree(candidate, routes));
  if (subnet !== undefined) return subnet;
  throw new HawserError("This machine already has routes for all of 10.213.0.0/16, the range of the lab's subnets.", {
    fix: "Disconnect the VPN that claims the range, or run the lab in a VM.",
  });
}

export async function listMachineRoutes(): Promise<string[]> {
  const routes: { dst: string }[] = JSON.parse(await runCommand("ip", ["-json", "route", "show", "table", "all"]));
  return routes.map((route) => route.dst);
}

export function hasNetwork(paths: LabPaths): boolean {
  return existsSync(`/sys/class/net/${paths.id}`) && existsSync(paths.gatewayNamespace);
}

export async function createNetwork(lab: Lab): Promise<void> {
  await mkdir(lab.runtime, { recursive: true, mode: 0o700 });
  await writeFile(lab.gatewayNamespace, "");
  await runCommand("unshare", [`--net=${lab.gatewayNamespace}`, "sysctl", "--quiet", "--write", ...GATEWAY_SYSCTLS]);
  await runIp(undefined, [
    `link add ${lab.id} type veth peer name ${UPLINK} netns ${lab.gatewayNamespace}`,
    ...buildLinkUpCommands(lab.id, lab.machine),
  ]);
  await runIp(lab.gatewayNamespace, [
    "link set lo up",
    // A bridge without an address of its own would change it as ports come and go.
    `link add ${BRIDGE} address 02:68:61:77:00:01 type bridge mcast_snooping 0`,
    ...buildLinkUpCommands(BRIDGE, lab.gateway),
    `link set ${UPLINK} master ${BRIDGE} up`,
  ]);
}

/** Configures eth0 of the host whose init process is `pid`, as firmware and DHCP would. */
export async function attachHostLink(lab: Lab, host: LabHost, pid: number): Promise<void> {
  await runIp(lab.gatewayNamespace, [
    `link add name ${host.name} type veth peer name eth0 address ${host.mac} netns ${pid}`,
    `link set dev ${host.name} master ${BRIDGE} up`,
  ]);
  await runIp(`/proc/${pid}/ns/net`, [
    ...buildLinkUpCommands("eth0", host),
    `route add default via ${lab.gateway.ipv4}`,
    `route add default via ${lab.gateway.ipv6}`,
  ]);
}

/** The kernel would remove the link of a stopped host, but asynchronously. */
export async function detachHostLink(lab: Lab, host: LabHost): Promise<void> {
  await deleteLink(lab.gatewayNamespace, host.name);
}

export async function removeNetwork(paths: LabPaths): Promise<void> {
  await deleteLink(undefined, paths.id);
  if (!existsSync(paths.gatewayNamespace)) return;
  const [namespace, directory] = await Promise.all([stat(paths.gatewayNamespace), stat(paths.runtime)]);
  const isMounted = namespace.dev !== directory.dev;
  if (isMounted) {
    for (const pid of (await readdir("/proc")).filter((entry) => /^\d+$/.test(entry))) {
      const processNamespace = await stat(`/proc/${pid}/ns/net`).catch(() => undefined);
      if (processNamespace?.ino === namespace.ino && processNamespace.dev === namespace.dev) killProcess(Number(pid));
    }
    await runCommand("umount", ["--lazy", paths.gatewayNamespace]);
  }
  await rm(paths.gatewayNamespace);
}

async function deleteLink(namespace: string | undefined, name: string): Promise<void> {
  await runIp(namespace, [`link delete dev ${name}`]).catch((error: Error) => {
    if (!/Cannot find device|No such device/.test(error.message)) throw error;
  });
}

function buildLinkUpCommands(link: string, { ipv4, ipv6 }: Addresses): string[] {
  return [
    `address add ${ipv4}/${PREFIX.ipv4} dev ${link}`,
    `address add ${ipv6}/${PREFIX.ipv6} dev ${link} nodad`,
    `link set ${link} up`,
  ];
}

async function runIp(namespace: string | undefined, commands: readonly string[]): Promise<void> {
  // Debian 13's nsenter refuses to run without a namespace.
  await runCommand("nsenter", [`--net=${namespace ?? "/proc/self/ns/net"}`, "ip", "-batch", "-"], {
    input: `${commands.join("\n")}\n`,
  });
}
