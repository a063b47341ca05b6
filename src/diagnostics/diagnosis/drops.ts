/** Rules for packets that a trace has seen dropped, or that a routing rule diverts. */
import { uniq } from "es-toolkit";
import { formatList } from "../format.ts";
import { groupValues } from "../group.ts";
import { PROBES, type ProbeKind, type Result, type TracedDrop } from "../types.ts";
import { type Explanation, involvesNode, matchPodNetworkFailures, type Rule, usesPodNetwork } from "./rule.ts";

/** The other kinds have causes of their own, whose findings quote the rule. */
const BASIC_KINDS: ProbeKind[] = ["pod", "host-to-pod", "api-to-pod", "service", "local-service"];
const DIRECT_KINDS: ProbeKind[] = ["pod", "host-to-pod", "api-to-pod"];
const CLUSTER_CHAIN_PATTERN = / (hawser|kube-|KUBE-|cali|CILIUM|cilium)/;

/** The cluster's own rules follow from its objects, and may drop a new pod's packets until they are updated. */
export const isHostRule = (drop: TracedDrop | undefined): drop is TracedDrop =>
  drop !== undefined && !CLUSTER_CHAIN_PATTERN.test(drop.chain);

export const listDropLines = (results: Result[]): string[] =>
  uniq(results.flatMap(({ drop }) => (drop ? `on ${drop.node}, dropped by \`${drop.rule}\`` : [])));

/** The sentence that begins a finding's fix, if host rules dropped its probes. */
export function formatDropFix(results: Result[]): string {
  const drops = results.map(({ drop }) => drop).filter(isHostRule);
  const rules = [...groupValues(drops, ({ rule }) => rule)].map(
    ([rule, group]) => `\`${rule}\` on ${formatList(uniq(group.map(({ node }) => node)))}`,
  );
  if (rules.length === 0) return "";
  // Removing a chain's drop policy would disable the whole firewall.
  return drops.some(({ isPolicy }) => isPolicy)
    ? `Accept this traffic before ${formatList(rules, 3)}. `
    : `Delete ${formatList(rules, 3)}, or accept this traffic before it. `;
}

function explainDrops(failures: Result[], fix: string): Explanation[] {
  return [...groupValues(failures, ({ drop }) => drop?.rule ?? "")].map(([rule, shownBy]) => {
    const nodes = uniq(shownBy.flatMap(({ drop }) => drop?.node ?? []));
    const [isInvolved, isPodNetworkFailure] = [involvesNode(nodes), matchPodNetworkFailures(nodes)];
    const kinds = uniq(shownBy.map(({ kind }) => kind));
    const isConsequence = (failure: Result): boolean =>
      kinds.includes("pod") ? isPodNetworkFailure(failure) : kinds.includes(failure.kind) && isInvolved(failure);
    return {
      cause: "packet-filter",
      nodes,
      message: `${formatList(nodes)}: the rule \`${rule}\` drops the cluster's traffic (${kinds.map((kind) => PROBES[kind]).join(", ")})`,
      fix,
      shownBy,
      explains: (failure) => (isHostRule(failure.drop) ? failure.drop.rule === rule : isConsequence(failure)),
    };
  });
}

/** The policy of a forward chain is left to `explainDroppingChains`. */
export const explainHostRuleDrops: Rule = ({ failures, byName }) => {
  const isForwardPolicy = ({ node, chain, isPolicy }: TracedDrop): boolean =>
    isPolicy && Boolean(byName.get(node)?.inspection?.droppingChains.includes(chain));
  return explainDrops(
    failures.filter(({ kind, drop }) => BASIC_KINDS.includes(kind) && isHostRule(drop) && !isForwardPolicy(drop)),
    "Change it also in whatever loads it at boot, such as /etc/iptables, /etc/nftables.conf, ufw or firewalld.",
  );
};

export const explainRemainingDrops: Rule = ({ failures }) =>
  explainDrops(
    failures.filter(({ kind, drop }) => drop && DIRECT_KINDS.includes(kind)),
    "The rule follows from the cluster's own settings. Look for a cluster-wide network policy, and read the log of the network plugin there.",
  );

export const explainDiversions: Rule = ({ nodes, failures }) => {
  const diversions = nodes.flatMap(({ name, inspection }) =>
    (inspection?.routing?.diversions ?? [])
      .filter(({ destination }) => failures.some(({ from, address }) => from === name && address === destination))
      .map((diversion) => ({ name, ...diversion })),
  );
  return [...groupValues(diversions, ({ rule }) => rule).values()].flatMap((group) =>
    group.slice(0, 1).map(({ rule, priority, table, route }): Explanation => {
      const names = uniq(group.map(({ name }) => name));
      const [isInvolved, isPodNetworkFailure] = [involvesNode(names), matchPodNetworkFailures(names)];
      const isDiverted = ({ from, address }: Result): boolean =>
        group.some(({ name, destination }) => name === from && destination === address);
      const divertsHosts = failures.some((failure) => !usesPodNetwork(failure) && isDiverted(failure));
      const effect = table
        ? `sends the cluster's traffic to table ${table} (${route})`
        : "rejects the cluster's traffic";
      return {
        cause: "routing-rule",
        nodes: names,
        message: `${formatList(names)}: the routing rule \`${rule}\` ${effect}, ahead of its route in the main table`,
        fix: `Let specific routes come first with \`ip rule add priority ${Math.max(1, priority - 1)} lookup main suppress_prefixlength 0\`, or delete the rule. Make the change permanent in whatever added it, such as a VPN client.`,
        shownBy: failures.filter(isDiverted),
        explains: (failure) => isPodNetworkFailure(failure) || (divertsHosts && isInvolved(failure)),
      };
    }),
  );
};
