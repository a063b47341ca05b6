/** Kernel settings without which a node cannot carry its pods' traffic. */
import { uniq } from "es-toolkit";
import { getFamily } from "../../util/address.ts";
import { formatList } from "../format.ts";
import type { Result } from "../types.ts";
import { groupFailures } from "./fold.ts";
import { type Facts, involvesNode, matchPodNetworkFailures, type Rule, usesPodNetwork } from "./rule.ts";

const REQUIRED_SYSCTLS = {
  forwarding: { 4: "net.ipv4.ip_forward", 6: "net.ipv6.conf.all.forwarding" },
  bridge: { 4: "net.bridge.bridge-nf-call-iptables", 6: "net.bridge.bridge-nf-call-ip6tables" },
};

export const SYSCTL_KEYS: string[] = Object.values(REQUIRED_SYSCTLS).flatMap((keys) => Object.values(keys));

export const BRIDGE_FIX =
  "Load br_netfilter and set net.bridge.bridge-nf-call-iptables (or -ip6tables) to 1. Look in /etc/sysctl.d for what turned it off.";

/** Skips unprovisioned hosts, since `up` sets these sysctls on them. */
function findDisabledSysctls(
  { nodes, network }: Facts,
  name: keyof typeof REQUIRED_SYSCTLS,
): { names: string[]; keys: string } {
  const keys = uniq((network?.podCidrs ?? []).map((range) => REQUIRED_SYSCTLS[name][getFamily(range)]));
  const disabled = nodes.flatMap(({ name, unprovisioned, inspection, sysctls }) => {
    const isDisabled = (key: string): boolean =>
      sysctls?.[key] === "0" || Boolean(inspection && inspection.sysctls[key] !== "1");
    return unprovisioned ? [] : keys.filter(isDisabled).map((key) => ({ name, key }));
  });
  return { names: uniq(disabled.map(({ name }) => name)), keys: formatList(uniq(disabled.map(({ key }) => key))) };
}

export const explainForwarding: Rule = (facts) => {
  const { names, keys } = findDisabledSysctls(facts, "forwarding");
  if (names.length === 0) return [];
  return [
    {
      cause: "forwarding-off",
      nodes: names,
      message: `${formatList(names)}: ${keys} is off, so no packet passes between pods there and the rest of the cluster`,
      fix: `${facts.network?.isUnmanaged ? `Set ${keys} to 1 with \`sysctl -w\`` : "Run `hawser up`, which sets it to 1"}. Look in /etc/sysctl.d for what turned it off.`,
      explains: matchPodNetworkFailures(names),
    },
  ];
};

export const explainBridgeNetfilter: Rule = (facts) => {
  const { names, keys } = findDisabledSysctls(facts, "bridge");
  if (names.length === 0 || facts.network?.lacksBridge) return [];
  const isInvolved = involvesNode(names);
  return [
    {
      cause: "bridge-netfilter-off",
      nodes: names,
      message: `${formatList(names)}: ${keys} is off, so Services and policies fail between pods there`,
      fix: BRIDGE_FIX,
      explains: (failure) => usesPodNetwork(failure) && isInvolved(failure),
    },
  ];
};

/** Many firewalls drop by default but allow pod traffic, so this is reported only for a node whose pod probes fail. */
export const explainDroppingChains: Rule = ({ failures, results, byName }) => {
  const isCrossNode = ({ kind, from, to }: Result): boolean => kind === "pod" && from !== to;
  const getDroppingChains = (name: string): string[] => byName.get(name)?.inspection?.droppingChains ?? [];
  const names = groupFailures(failures.filter(isCrossNode), results.filter(isCrossNode))
    .flatMap(({ nodes }) => nodes)
    .filter((name) => getDroppingChains(name).length > 0);
  if (names.length === 0) return [];
  return [
    {
      cause: "forwarding-off",
      nodes: uniq(names),
      message: `${formatList(uniq(names))}: pods there are unreachable, and the chain ${formatList(uniq(names.flatMap(getDroppingChains)))} drops forwarded packets`,
      fix: "Accept packets from and to the pod range in that chain. The agent does so itself in iptables' FORWARD chain, and in no other.",
      explains: matchPodNetworkFailures(names),
    },
  ];
};
