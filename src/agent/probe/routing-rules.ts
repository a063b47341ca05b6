/** Finds the policy routing rule that takes a packet away from its route in the main table. */
import { maxBy } from "es-toolkit";
import { ADDRESS_BITS, cidrContains, getFamily } from "../../util/address.ts";
import { runCommand, runJson, splitLines } from "../command.ts";

export interface Diversion {
  destination: string;
  /** As `ip rule` prints it. */
  rule: string;
  priority: number;
  /** Absent for a rule that rejects the packet itself. */
  table?: string;
  /** The entry of `table` that the packet follows. */
  route?: string;
}

interface IpRule {
  priority: number;
  /** Present, as null, if the selector is negated. */
  not?: null;
  src?: string;
  srclen?: number;
  dst?: string;
  dstlen?: number;
  iif?: string;
  fwmark?: string;
  table?: string;
  action?: string;
  suppress_prefixlen?: number;
}

interface IpRoute {
  dst: string;
  type?: string;
  dev?: string;
  gateway?: string;
  table?: string;
}

interface Lookup {
  destination: string;
  /** Set for a packet that the host forwards. */
  origin?: { address: string; link: string };
}

const REJECTING_ACTIONS = ["blackhole", "unreachable", "prohibit"];

const queryIp = <T>(address: string, ...args: string[]): Promise<T[]> =>
  runJson<T[]>("ip", ["-json", `-${getFamily(address)}`, ...args]).catch(() => []);

function getPrefixLength({ dst }: IpRoute): number {
  return dst === "default" ? 0 : Number(dst.split("/")[1] ?? ADDRESS_BITS[getFamily(dst)]);
}

export async function findBestRoute(table: string, address: string): Promise<IpRoute | undefined> {
  return maxBy(await queryIp<IpRoute>(address, "route", "show", "table", table, "match", address), getPrefixLength);
}

function selectsPacket(rule: IpRule, { destination, origin }: Lookup): boolean {
  const contains = (base = "all", length?: number, address?: string): boolean =>
    base === "all" ||
    (address !== undefined && cidrContains(`${base}/${length ?? ADDRESS_BITS[getFamily(base)]}`, address));
  const isMatch =
    contains(rule.dst, rule.dstlen, destination) &&
    contains(rule.src, rule.srclen, origin?.address) &&
    (rule.iif === undefined || rule.iif === (origin?.link ?? "lo")) &&
    rule.fwmark === undefined;
  return isMatch !== "not" in rule;
}

/** Looks up each destination as the host's own packet and, with `podAddress`, as one that it forwards for that pod. */
export async function listDiversions(destinations: string[], podAddress?: string): Promise<Diversion[]> {
  const link = podAddress && destinations.length > 0 ? (await findBestRoute("main", podAddress))?.dev : undefined;
  const diversions = destinations.map(async (destination) => {
    const isForwardable = podAddress && link && getFamily(podAddress) === getFamily(destination);
    const own = await findDiversion({ destination });
    return own ?? (isForwardable ? findDiversion({ destination, origin: { address: podAddress, link } }) : undefined);
  });
  return (await Promise.all(diversions)).filter((diversion) => diversion !== undefined);
}

/** The kernel decides whether the packet is diverted. It does not say by which rule, so the rules are then walked. */
async function findDiversion(lookup: Lookup): Promise<Diversion | undefined> {
  const { destination, origin } = lookup;
  const source = origin ? ["from", origin.address, "iif", origin.link] : [];
  const [actual] = await queryIp<IpRoute>(destination, "route", "get", "fibmatch", destination, ...source);
  if (actual && ["main", "local"].includes(actual.table ?? "main")) return undefined;
  const intended = await findBestRoute("main", destination);
  // A plugin may route through a table of its own, whose entries are then at least as specific.
  if (!intended || (actual && getPrefixLength(actual) >= getPrefixLength(intended))) return undefined;
  const [rules, listing] = await Promise.all([
    queryIp<IpRule>(destination, "rule"),
    runCommand("ip", [`-${getFamily(destination)}`, "rule"]),
  ]);
  for (const [index, rule] of rules.entries()) {
    if (!selectsPacket(rule, lookup) || rule.table === "local") continue;
    const { priority, table, action = "", suppress_prefixlen: suppressedLength = -1 } = rule;
    const found = { destination, priority, rule: splitLines(listing)[index]?.replace(/\s+/g, " ").trim() ?? "" };
    if (REJECTING_ACTIONS.includes(action)) return found;
    const route = table ? await findBestRoute(table, destination) : undefined;
    if (!route || route.type === "throw" || getPrefixLength(route) <= suppressedLength) continue;
    return table === "main" ? undefined : { ...found, table, route: formatRoute(route) };
  }
  return undefined;
}

function formatRoute({ type, dst, gateway, dev }: IpRoute): string {
  return [type, dst, gateway && `via ${gateway}`, dev && `dev ${dev}`].filter(Boolean).join(" ");
}
