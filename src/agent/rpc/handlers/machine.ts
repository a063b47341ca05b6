import { existsSync, statfsSync } from "node:fs";
import { availableParallelism, machine, networkInterfaces, release, totalmem } from "node:os";
import { dirname } from "node:path";
import { PATHS } from "../../../protocol/paths.ts";
import type { HostFacts } from "../../../state/host-facts.ts";
import { listDirectory, readText } from "../../files.ts";
import { listUnmanagedRouterIds, readFloatingState } from "../../floating-addresses.ts";
import { readResolverConfig } from "../../probe/resolvers.ts";

export interface Link {
  name: string;
  mtu: number;
  mac?: string;
  /** With their prefix lengths. Link-local and floating ones are left out. */
  addresses: string[];
  /** The kernel accepts IPv6 router advertisements on it. */
  advertised?: boolean;
}

/**
 * A host's properties, whether or not it is managed. Read without running commands, which an unprovisioned host may
 * lack.
 */
export interface Machine {
  architecture: string;
  systemd: boolean;
  kernel: string;
  cgroupV1: boolean;
  cpus: number;
  memoryBytes: number;
  links: Link[];
  defaultLink?: string;
  resolvConf?: string;
  /** It resolves names, but only through a server on its own loopback. */
  loopbackResolver: boolean;
  securityModule?: HostFacts["securityModule"];
  lacksWireguard?: boolean;
  isEc2?: boolean;
  /** The VRRP router IDs of a keepalived that is not Hawser's. */
  unmanagedRouterIds?: number[];
  freeBytes: Record<string, number>;
}

const RESOLVER_FILES = [
  "/etc/resolv.conf",
  "/run/systemd/resolve/resolv.conf",
  "/run/NetworkManager/no-stub-resolv.conf",
];
const DATA_DIRECTORIES = [PATHS.state, "/var/lib/containerd", PATHS.kubelet, PATHS.etcd, PATHS.bin, PATHS.kubernetes];

export function observeMachine(): Machine {
  const resolvConf = RESOLVER_FILES.find((path) => {
    const servers = readNameservers(path);
    return servers.length > 0 && !servers.some((server) => /^(127\.|::1$|0\.0\.0\.0$)/.test(server));
  });
  return {
    architecture: machine(),
    systemd: existsSync("/run/systemd/system"),
    kernel: release(),
    cgroupV1: !existsSync("/sys/fs/cgroup/cgroup.controllers"),
    cpus: availableParallelism(),
    memoryBytes: totalmem(),
    links: listLinks(),
    defaultLink: findDefaultLink(),
    resolvConf,
    loopbackResolver: !resolvConf && readNameservers("/etc/resolv.conf").length > 0,
    securityModule: detectSecurityModule(),
    lacksWireguard: isWireguardMissing(),
    isEc2: ["sys_vendor", "bios_version"].some((name) => /amazon/i.test(readText(`/sys/class/dmi/id/${name}`) ?? "")),
    unmanagedRouterIds: listUnmanagedRouterIds(),
    freeBytes: Object.fromEntries(DATA_DIRECTORIES.map((path) => [path, readFreeBytes(path)])),
  };
}

export function detectSecurityModule(): HostFacts["securityModule"] {
  // A kernel with SELinux built in offers selinuxfs even where no policy is loaded. Its classes come from the policy.
  if (listDirectory("/sys/fs/selinux/class").length > 0) return "selinux";
  return readText("/sys/module/apparmor/parameters/enabled")?.startsWith("Y") ? "apparmor" : undefined;
}

function isWireguardMissing(): boolean {
  const isListedIn = (indexFile: string): boolean =>
    /\/wireguard\.ko/.test(readText(`/lib/modules/${release()}/${indexFile}`) ?? "");
  return !existsSync("/sys/module/wireguard") && !isListedIn("modules.builtin") && !isListedIn("modules.dep");
}

const readNameservers = (path: string): string[] => readResolverConfig(path).servers;

function listLinks(): Link[] {
  const found = new Map<string, Link>();
  const floating = readFloatingState()?.addresses.map(({ address }) => address) ?? [];
  for (const [label, entries = []] of Object.entries(networkInterfaces())) {
    const name = label.replace(/:.*/, "");
    const addresses = entries.flatMap(({ address, cidr, internal }) =>
      cidr && !internal && !floating.includes(address) && !cidr.startsWith("fe80:") ? [cidr] : [],
    );
    if (addresses.length === 0) continue;
    const mtu = Number(readText(`/sys/class/net/${name}/mtu`));
    const isAdvertised = Number(readText(`/proc/sys/net/ipv6/conf/${name}/accept_ra`)) > 0;
    found.set(name, {
      name,
      mtu,
      mac: entries[0]?.mac,
      advertised: isAdvertised,
      addresses: [...(found.get(name)?.addresses ?? []), ...addresses],
    });
  }
  return [...found.values()];
}

function findDefaultLink(): string | undefined {
  const readRows = (path: string): string[][] => (readText(path) ?? "").split("\n").map((line) => line.split(/\s+/));
  const ipv4 = readRows("/proc/net/route").find((row) => row[1] === "00000000" && row[7] === "00000000");
  const ipv6 = readRows("/proc/net/ipv6_route").find((row) => row[1] === "00" && row[9] !== "lo");
  return ipv4?.[0] ?? ipv6?.[9];
}

export function readFreeBytes(path: string): number {
  if (!existsSync(path)) return readFreeBytes(dirname(path));
  const { bavail, bsize } = statfsSync(path);
  return bavail * bsize;
}
