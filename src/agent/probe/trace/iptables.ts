/**
 * Identifies iptables rules by their counters. Pure. A trace does not see into iptables-legacy, and shows the rules of
 * iptables-nft only in nft's syntax.
 */
import type { Drop, Packet } from "../../../protocol/trace.ts";
import { cidrContains, getFamily } from "../../../util/address.ts";
import type { Loss } from "./monitor.ts";

/** A rule or a chain's policy, from `iptables-save --counters`. */
export interface CountedRule {
  executable: string;
  table: string;
  chain: string;
  /** Begins with -A or -P. */
  text: string;
  target?: string;
  packetCount: number;
}

export function parseRuleset(executable: string, output: string): CountedRule[] {
  let table = "";
  return output.split("\n").flatMap((line): CountedRule[] => {
    if (line.startsWith("*")) table = line.slice(1);
    const [, policyChain, policyCount] = /^:(\S+) DROP \[(\d+):/.exec(line) ?? [];
    const [, count = policyCount, text = `-P ${policyChain} DROP`, chain = policyChain] =
      /^\[(\d+):\d+\] (-A (\S+).*)/.exec(line) ?? [];
    const target = policyChain ? "DROP" : /.* -[jg] (\S+)/.exec(text)?.[1];
    return chain ? [{ executable, table, chain, text, target, packetCount: Number(count) }] : [];
  });
}

const getRuleKey = ({ executable, table, text }: CountedRule): string => `${executable} ${table} ${text}`;
const isPolicy = ({ text }: CountedRule): boolean => text.startsWith("-P");
const isLegacy = ({ executable }: CountedRule): boolean => executable.endsWith("-legacy");
const getNftFamily = ({ executable }: CountedRule): string => (executable.startsWith("ip6") ? "ip6" : "ip");
const getNftChain = (rule: CountedRule): string => `${getNftFamily(rule)} ${rule.table} ${rule.chain}`;

function formatRule({ executable, table, text }: CountedRule): string {
  return [executable.replace(/-nft$/, ""), ...(table === "filter" ? [] : ["-t", table]), text].join(" ");
}

/** False if the rule's protocol, addresses or ports exclude the packet. Other matches are assumed to hold. */
function mayMatch(rule: CountedRule, packet: Packet): boolean {
  const containsPort = (port: number) => (list: string) =>
    list.split(",").some((range) => {
      const [first = 0, last = first] = range.split(":").map(Number);
      return first <= port && port <= last;
    });
  const conditions: Record<string, (value: string) => boolean> = {
    "-p": (protocol) => protocol === packet.protocol,
    "-s": (range) => cidrContains(range, packet.source),
    "-d": (range) => cidrContains(range, packet.destination),
    "--sport": containsPort(packet.sourcePort),
    "--dport": containsPort(packet.destinationPort),
  };
  const options = rule.text.replace(/"(\\.|[^"])*"/g, "").matchAll(/(! )?(?<!\S)(-[psd]|--[sd]port)s? (\S+)/g);
  return (
    (getFamily(packet.source) === 6) === (getNftFamily(rule) === "ip6") &&
    options.every(([, negation, flag = "", value = ""]) => conditions[flag]?.(value) !== Boolean(negation))
  );
}

/** The rules that a packet can reach from a built-in chain. */
function listReachableRules(rules: CountedRule[], hook: string, packet: Packet): CountedRule[] {
  const byChain = Map.groupBy(rules, getNftChain);
  const chains = new Set(rules.filter(({ chain }) => chain === hook.toUpperCase()).map(getNftChain));
  const reachable: CountedRule[] = [];
  // Iteration also visits the chains that are added meanwhile.
  for (const chain of chains) {
    for (const rule of byChain.get(chain)?.filter((rule) => mayMatch(rule, packet)) ?? []) {
      reachable.push(rule);
      chains.add(getNftChain({ ...rule, chain: rule.target ?? "" }));
    }
  }
  return reachable;
}

/** Rewrites `drops` in iptables' syntax, and adds a drop for each loss that a legacy rule has counted. */
export function attributeToIptables(
  { drops, losses }: { drops: Drop[]; losses: Loss[] },
  before: CountedRule[],
  after: CountedRule[],
): Drop[] {
  // Of identical rules only the first counts packets, so its entry must win.
  const previousCounts = new Map(before.toReversed().map((rule) => [getRuleKey(rule), rule.packetCount]));
  const hasDropped = (rule: CountedRule): boolean =>
    (rule.target === "DROP" || rule.target === "REJECT") &&
    rule.packetCount > (previousCounts.get(getRuleKey(rule)) ?? 0);
  const nftRules = after.filter((rule) => !isLegacy(rule) && hasDropped(rule));
  const legacyRules = after.filter(isLegacy);
  const translated = drops.map((drop) => {
    const [rule, ambiguous] = nftRules.filter(
      (rule) => getNftChain(rule) === drop.chain && isPolicy(rule) === drop.isPolicy && mayMatch(rule, drop.packet),
    );
    return rule && !ambiguous ? { ...drop, rule: formatRule(rule) } : drop;
  });
  const legacyDrops = losses.flatMap(({ hook, packet }): Drop[] => {
    const candidates = listReachableRules(legacyRules, hook, packet).filter(hasDropped);
    const rule = candidates.map(formatRule).join("` or `");
    return candidates
      .slice(0, 1)
      .map((first) => ({ rule, chain: getNftChain(first), isPolicy: candidates.every(isPolicy), packet }));
  });
  return [...translated, ...legacyDrops];
}
