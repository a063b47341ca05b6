import pLimit from "p-limit";
import type { FirewallState } from "../../agent/rpc/handlers/firewall.ts";
import { compileFirewalls } from "../../blueprint/host-firewall.ts";
import { toNodeInfo } from "../../blueprint/node-info.ts";
import type { Facts } from "../../blueprint/types.ts";
import { buildAllowlist, digestAllowlists, subtractAllowlist } from "../../firewall/allowlist.ts";
import { FIREWALL_TABLE, formatRuleset } from "../../firewall/ruleset.ts";
import type { AllowlistEntry, HostPolicy } from "../../firewall/types.ts";
import type { ObservedState } from "../../inventory/observe.ts";
import type { PlanContext } from "../../plan/context.ts";
import { formatTextDiff } from "../../plan/diff/effects.ts";
import type { Requests } from "../../plan/requests.ts";
import { isWithinLimit } from "../../plan/schedule.ts";
import { FIREWALL_ROLLBACK_SECONDS } from "../../protocol/rpc.ts";
import type { NodeSpec, Spec } from "../../spec/index.ts";
import { explainSshFailure } from "../../ssh/errors.ts";
import type { Effect } from "../../util/change.ts";
import { getErrorMessage, HawserError } from "../../util/errors.ts";
import type { Run } from "../run.ts";
import { type Step, stepsIf } from "./step.ts";

/** Low enough that no confirmation is queued while its host's rollback timer runs. */
const MAX_PENDING_RULESETS = 32;
const MAX_LISTED_ADDRESSES = 8;
const TABLE = `the nftables table ${FIREWALL_TABLE}`;

export interface FirewallContext {
  spec: Spec;
  observed: ObservedState;
  hosts: Facts["hosts"];
  requests: Requests;
}

export function planFirewallSteps({
  spec,
  observed,
  blueprint,
  requests,
}: Pick<PlanContext, "spec" | "observed" | "blueprint" | "requests">): Step[] {
  const hosts = Object.fromEntries(blueprint.nodes.map(({ name, facts }) => [name, facts]));
  return planHostFirewallSteps({ spec, observed, hosts, requests });
}

/** `firewall` applies the rules and the allowlist. `confirm-firewall` runs concurrently with its dependents. */
export function planHostFirewallSteps({ spec, observed, hosts, requests }: FirewallContext): Step[] {
  const { replace = [] } = requests;
  const { policyOf, listed } = compileFirewalls(spec, hosts);
  const liveNodes = observed.cluster?.nodes.map(toNodeInfo) ?? [];
  const live = buildAllowlist(liveNodes, spec.firewall.joinCidrs);
  const [liveDigest, combinedDigest] = [digestAllowlists(live), digestAllowlists(listed, live)];
  // Retiring a node deletes its Node, which removes it from every host's allowlist.
  const retainedNodes = liveNodes.filter(({ name }) => !replace.includes(name));
  const newEntries = subtractAllowlist(listed, buildAllowlist(retainedNodes, spec.firewall.joinCidrs));
  const limitPending = pLimit(MAX_PENDING_RULESETS);
  const stepFields: Pick<Step, "name" | "after"> = { name: "firewall", after: ["retire"] };

  return spec.nodes.flatMap((node): Step[] => {
    const observedFirewall = observed.states.get(node.name)?.firewall;
    if (!observedFirewall) return [];
    const state = replace.includes(node.name)
      ? { ...observedFirewall, present: false, confirmed: undefined }
      : observedFirewall;
    const [policy, confirmed] = [policyOf(node), state.confirmed];
    const canChange = isWithinLimit(requests, node.name);
    if (!policy)
      return stepsIf(state.present && canChange, {
        ...planFirewallRemoval(node.name),
        ...stepFields,
        title: "remove the firewall",
      });
    if (canChange && !(confirmed?.intact && JSON.stringify(confirmed.policy) === JSON.stringify(policy))) {
      return planRulesetSteps(node, state, policy, listed, limitPending);
    }
    if (!confirmed || (confirmed.nodes === combinedDigest && replace.length === 0)) return [];
    return [
      {
        ...stepFields,
        node: node.name,
        title: "admit the nodes",
        effects: [buildAllowlistEffect(newEntries, listed, confirmed.admitted)],
        run: (run) =>
          run.host(node.name).call("updateAllowlist", { listed: confirmed.nodes === liveDigest ? newEntries : listed }),
      },
    ];
  });
}

export function planFirewallRemoval(node: string): Step {
  return {
    name: "remove-firewall",
    node,
    effects: [{ action: "delete", target: `${TABLE}, and what was opened in firewalld or ufw` }],
    run: (run) => run.host(node).call("removeFirewall"),
  };
}

function buildAllowlistEffect(
  newEntries: AllowlistEntry[],
  listed: AllowlistEntry[],
  allowed: AllowlistEntry[],
): Effect {
  const formatEntries = (prefix: string, entries: AllowlistEntry[]): string[] => [
    ...entries.slice(0, MAX_LISTED_ADDRESSES).map(({ address }) => `${prefix}${address}\n`),
    ...(entries.length > MAX_LISTED_ADDRESSES ? [`${prefix}and ${entries.length - MAX_LISTED_ADDRESSES} more\n`] : []),
  ];
  const diff = [
    ...formatEntries("+", subtractAllowlist(newEntries, allowed)),
    ...formatEntries("-", subtractAllowlist(allowed, listed)),
  ].join("");
  return { action: "update", target: "the addresses that count as nodes", diff: diff || undefined };
}

function buildRulesetEffects({ confirmed, managers }: FirewallState, policy: HostPolicy): Effect[] {
  const [before, after] = [confirmed?.policy, policy].map(
    (side) => side && formatRuleset(side, [], side.sshPort ? [side.sshPort] : []),
  );
  return [
    { action: confirmed ? "update" : "create", target: TABLE, diff: formatTextDiff(before, after) || undefined },
    ...managers.map((name): Effect => ({ action: "update", target: `the cluster's allow rules in ${name}` })),
  ];
}

function planRulesetSteps(
  node: NodeSpec,
  state: FirewallState,
  policy: HostPolicy,
  listed: AllowlistEntry[],
  limitPending: ReturnType<typeof pLimit>,
): Step[] {
  let confirmation: Promise<void> | undefined;
  return [
    {
      name: "firewall",
      node: node.name,
      after: [
        "retire",
        // A refused address must leave a node's rules unchanged. A new host's preflight does not wait for that check.
        ...(state.confirmed ? (["check-addresses"] as const) : []),
        ...(state.hasNft ? [] : [`prepare:${node.name}` as const]),
      ],
      effects: buildRulesetEffects(state, policy),
      run: (run) =>
        new Promise<void>((onApplied, reject) => {
          confirmation = limitPending(() => applyAndConfirmRuleset(run, node, { policy, listed }, onApplied));
          confirmation.catch(reject);
        }),
    },
    {
      name: "confirm-firewall",
      node: node.name,
      after: [`firewall:${node.name}`],
      effects: [],
      run: async () => confirmation,
    },
  ];
}

async function applyAndConfirmRuleset(
  run: Run,
  node: NodeSpec,
  input: { policy: HostPolicy; listed: AllowlistEntry[] },
  onApplied: () => void,
): Promise<void> {
  const host = run.host(node.name);
  try {
    await host.call("applyPendingFirewall", input);
    onApplied();
    await verifyNewLogin(run, node);
    await host.call("confirmFirewall");
  } catch (error) {
    const outcome = await host.call("rollBackFirewall").then(
      () => "The change was undone.",
      () => `The host rolls back the change automatically within ${FIREWALL_ROLLBACK_SECONDS} s.`,
    );
    const fix = [outcome, error instanceof HawserError && error.fix].filter(Boolean).join(" ");
    throw new HawserError(getErrorMessage(error), { fix, cause: error });
  }
}

/** The open session proves nothing, since an established connection passes any ruleset. */
async function verifyNewLogin({ connections, signal }: Run, node: NodeSpec): Promise<void> {
  const { child, ended } = await connections.ssh.run(node, "true");
  const killChild = (): boolean => child.kill();
  signal.addEventListener("abort", killChild);
  child.stdin.end();
  child.stdout.resume();
  const stderr = await ended.finally(() => signal.removeEventListener("abort", killChild));
  if (child.exitCode === 0) return;
  throw new HawserError(
    `with the new rules, a new SSH login fails: ${getErrorMessage(explainSshFailure(stderr, node))}`,
    {
      fix: "If SSH arrives on a port that is not in sshd's configuration, add it to firewall.additionalNodeIngressRules.",
    },
  );
}
