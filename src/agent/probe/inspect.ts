import { existsSync } from "node:fs";
import { FORWARD_CHAIN } from "../../blueprint/components/forwarding.ts";
import { hasExecutable, runCommand, runJson, splitLines } from "../command.ts";
import { readText } from "../files.ts";
import { readSysctl } from "../kernel.ts";
import { type Link, observeMachine } from "../rpc/handlers/machine.ts";
import { type Diversion, findBestRoute, listDiversions } from "./routing-rules.ts";

export interface Route {
  /** A range, an address, or "default". */
  to: string;
  /** Set only for a route that discards packets: "blackhole", "unreachable" or "prohibit". */
  type?: string;
  link?: string;
  gateway?: string;
  source?: string;
  mtu?: number;
}

export interface Inspection {
  /** Identifiers that must be unique per host, by display name. */
  identities: Record<string, string | undefined>;
  sysctls: Record<string, string | undefined>;
  /** Chains on the forward hook with a drop policy. Listed only if pods are unreachable. */
  droppingChains: string[];
  /** Absent on a host without `ip`. */
  routing?: Routing;
}

export interface Routing {
  table: Route[];
  /** How a packet to each peer would leave, and the entry that each pod's address matches. Null for no route. */
  toPeers: Record<string, Route | null>;
  toPods: Record<string, Route | null>;
  diversions: Diversion[];
  /** nm-cloud-setup's rule, which outranks every route to a pod. */
  divertedByCloudSetup: boolean;
}

export interface InspectionRequest {
  link?: string;
  sysctls: string[];
  peers: string[];
  pods: string[];
  /** The addresses, of peers or pods, to look for diverting rules for. */
  unreachable: string[];
  /** A pod on this host, whose forwarded packets are looked up too. */
  podAddress?: string;
  /** Whether to return the whole routing table. On a node its size is proportional to the cluster's. */
  table: boolean;
}

interface IpRoute {
  dst: string;
  type?: string;
  dev?: string;
  gateway?: string;
  prefsrc?: string;
  metrics?: { mtu?: number }[];
}

const CLOUD_SETUP_PRIORITY = 30400;

/** Collects the host state that may explain a failed probe. Read-only. */
export async function inspect(request: InspectionRequest): Promise<Inspection> {
  return {
    identities: readIdentities(request.link),
    sysctls: Object.fromEntries(request.sysctls.map((key) => [key, readSysctl(key)])),
    droppingChains: request.pods.length > 0 ? await listDroppingChains().catch(() => []) : [],
    routing: hasExecutable("ip") ? await inspectRouting(request) : undefined,
  };
}

export const clock = (): number => Date.now();
export const links = (): Link[] => observeMachine().links;

function readIdentities(link: string | undefined): Inspection["identities"] {
  const readIdentifier = (path: string): string | undefined => {
    const text = readText(path)?.trim();
    return text && /[1-9a-e]/i.test(text) ? text : undefined;
  };
  // A container sees the firmware of the machine that it shares with others.
  const hasFirmware = !existsSync("/run/systemd/container");
  return {
    "machine-id": readIdentifier("/etc/machine-id"),
    "product UUID": hasFirmware ? readIdentifier("/sys/class/dmi/id/product_uuid") : undefined,
    "MAC address": link && readIdentifier(`/sys/class/net/${link}/address`),
  };
}

async function listDroppingChains(): Promise<string[]> {
  const { nftables } = await runJson<{ nftables: { chain?: Record<string, string> }[] }>("nft", [
    "--json",
    "list",
    "chains",
  ]);
  const chains = nftables.flatMap(({ chain }) => (chain ? [chain] : []));
  const acceptsPods = ({ family, table, name }: Record<string, string>): boolean =>
    name === "FORWARD" &&
    chains.some((other) => other.family === family && other.table === table && other.name === FORWARD_CHAIN);
  return chains
    .filter((chain) => chain.hook === "forward" && chain.policy === "drop" && !acceptsPods(chain))
    .map(({ family, table, name }) => `${family} ${table} ${name}`);
}

async function inspectRouting({ peers, pods, unreachable, podAddress, table }: InspectionRequest): Promise<Routing> {
  const [toPeers, toPods, routes, rules, diversions] = await Promise.all([
    lookUpRoutes(peers, "route get"),
    lookUpPodRoutes(pods),
    table ? runJson<IpRoute[]>("ip", ["-json", "route", "show", "table", "all"]) : [],
    runJson<{ priority: number; suppress_prefixlen?: number }[]>("ip", ["-json", "rule"]).catch(() => []),
    listDiversions(unreachable, podAddress),
  ]);
  const first = rules.find((rule) => rule.priority === CLOUD_SETUP_PRIORITY || rule.suppress_prefixlen === 0);
  return {
    table: routes.filter(({ type = "unicast" }) => type === "unicast").map(toRoute),
    toPeers,
    toPods,
    diversions,
    divertedByCloudSetup: first?.priority === CLOUD_SETUP_PRIORITY && first.suppress_prefixlen === undefined,
  };
}

/** `ip route get` fails on a route that discards packets, so the main table is searched for that route. */
async function lookUpPodRoutes(addresses: string[]): Promise<Record<string, Route | null>> {
  const routes = await lookUpRoutes(addresses, "route get fibmatch");
  for (const address of addresses.filter((address) => !routes[address])) {
    const { dst, type } = (await findBestRoute("main", address)) ?? {};
    if (dst && type) routes[address] = { to: dst, type };
  }
  return routes;
}

/** One process for all `addresses`. `ip` fails on an address that has no route; each is then queried separately. */
export async function lookUpRoutes(addresses: string[], command: string): Promise<Record<string, Route | null>> {
  if (addresses.length === 0) return {};
  const input = addresses.map((address) => `${command} ${address}\n`).join("");
  const output = await runCommand("ip", ["-json", "-batch", "-"], { input }).catch(() => undefined);
  if (output === undefined && addresses.length > 1) {
    return Object.assign({}, ...(await Promise.all(addresses.map((address) => lookUpRoutes([address], command)))));
  }
  const found = splitLines(output ?? "").map((line): IpRoute | undefined => JSON.parse(line)[0]);
  return Object.fromEntries(addresses.map((address, index) => [address, found[index] ? toRoute(found[index]) : null]));
}

function toRoute({ dst, dev, gateway, prefsrc, metrics }: IpRoute): Route {
  return { to: dst, link: dev, gateway, source: prefsrc, mtu: metrics?.find(({ mtu }) => mtu)?.mtu };
}
