/** The difference between a cluster's desired and live security groups. Pure. */
import { formatPorts } from "../firewall/ruleset.ts";
import type { Spec } from "../spec/index.ts";
import type { Action, Effect } from "../util/change.ts";
import { type Account, CLUSTER_TAG, getKubernetesTag } from "./account.ts";
import type { LiveGroup } from "./ec2.ts";
import { type GroupRule, getRuleKey, RULE_PREFIX, type SecurityGroup } from "./security-groups.ts";
import { includeWriteIf, STAGES, type Write } from "./write.ts";

const isManaged = ({ description }: GroupRule): boolean => description.startsWith(RULE_PREFIX.trimEnd());

export function formatTraffic({ protocol, fromPort, toPort }: GroupRule): string {
  if (protocol === "tcp" || protocol === "udp") return `${protocol} ${formatPorts({ protocol, fromPort, toPort })}`;
  const name = { "-1": "everything", icmp: "icmp", "58": "icmpv6" }[protocol] ?? `protocol ${protocol}`;
  const [type, code] = [fromPort, toPort].map((value = -1) => (value < 0 ? undefined : value));
  return [name, type !== undefined && `type ${type}`, code !== undefined && `code ${code}`].filter(Boolean).join(" ");
}

function buildRuleEffects(action: Action, group: string, rules: GroupRule[], { groups }: Account): Effect[] {
  const getSourceName = (source: string): string => groups.find(({ id }) => id === source)?.name ?? source;
  return rules.map((rule) => ({
    action,
    target: `${group}: ${formatTraffic(rule)} from ${getSourceName(rule.source)} (${rule.description})`,
  }));
}

/** Replaces the names of managed groups with their IDs, where the groups exist. */
function resolveRules({ rules }: SecurityGroup, { groups }: Account): Map<string, GroupRule> {
  const withIds = rules.map((rule) => ({
    ...rule,
    source: groups.find(({ name }) => name === rule.source)?.id ?? rule.source,
  }));
  return new Map(withIds.map((rule) => [getRuleKey(rule), rule]));
}

/** The controllers fail unless exactly one of an instance's groups has the tag. */
function needsKubernetesTag({ instances, groups, taggedGroupIds }: Account): boolean {
  const unmanaged = taggedGroupIds.filter((id) => !groups.some((group) => group.id === id));
  return !instances.some(({ main }) => main.groupIds.some((id) => unmanaged.includes(id)));
}

function planKubernetesTag(spec: Spec, live: LiveGroup, account: Account): Write[] {
  const [key, isNeeded] = [getKubernetesTag(spec), needsKubernetesTag(account)];
  // Tagging an existing group requires a permission that only a cluster with a cloud controller needs.
  const needsUpdate = key in live.tags ? !isNeeded : isNeeded && spec.kubernetes.cloudProvider === "external";
  return includeWriteIf(needsUpdate, {
    stage: STAGES.add,
    effects: [{ action: "update", target: `${live.name}: ${isNeeded ? "add" : "remove"} the tag ${key}` }],
    run: (ec2) => (isNeeded ? ec2.tag(live, { [key]: "shared" }) : ec2.untag(live, [key])),
  });
}

export function planGroupAdditions(spec: Spec, desired: SecurityGroup[], account: Account): Write[] {
  return desired.flatMap((group): Write[] => {
    const { name, role } = group;
    const live = account.groups.find((candidate) => candidate.name === name);
    const rules = [...resolveRules(group, account).values()];
    if (!live) {
      const tags = {
        Name: name,
        [CLUSTER_TAG]: spec.name,
        "hawser.io/role": role,
        ...(role === "node" && needsKubernetesTag(account) && { [getKubernetesTag(spec)]: "shared" }),
      };
      return [
        {
          stage: STAGES.create,
          effects: [
            { action: "create", target: `the security group ${name}` },
            ...buildRuleEffects("create", name, rules, account),
          ],
          run: (ec2) => ec2.createGroup(account.vpcId, name, `Kubernetes cluster ${spec.name}: ${role}`, tags),
        },
      ];
    }
    const existingKeys = new Set(live.rules.map(getRuleKey));
    const missing = rules.filter((rule) => !existingKeys.has(getRuleKey(rule)));
    const isAttached = account.interfaces.some(({ groupIds }) => groupIds.includes(live.id));
    return [
      ...(role === "node" ? planKubernetesTag(spec, live, account) : []),
      // Once attached, the group would override the outbound restrictions of the instances' other groups.
      ...includeWriteIf(!isAttached && live.openEgress.length > 0, {
        stage: STAGES.add,
        effects: [{ action: "delete", target: `${name}: the outbound rule that a new group comes with` }],
        run: (ec2) => ec2.changeRules("revoke-egress", live, live.openEgress),
      }),
      ...includeWriteIf(missing.length > 0, {
        stage: STAGES.add,
        effects: buildRuleEffects("create", name, missing, account),
        run: (ec2) => ec2.changeRules("add", live, missing),
      }),
    ];
  });
}

function planRevocation(live: LiveGroup, rules: GroupRule[], effects: Effect[]): Write[] {
  return includeWriteIf(rules.length > 0, {
    stage: STAGES.revoke,
    effects,
    run: (ec2) => ec2.changeRules("revoke", live, rules),
  });
}

export function planGroupRevocations(desired: SecurityGroup[], account: Account): Write[] {
  return account.groups.flatMap((live) => {
    const group = desired.find(({ name }) => name === live.name);
    const desiredRules = group && resolveRules(group, account);
    const stale = live.rules.filter((rule) => isManaged(rule) && !desiredRules?.has(getRuleKey(rule)));
    return planRevocation(live, stale, buildRuleEffects("delete", live.name, stale, account));
  });
}

/** Groups that reference each other cannot be deleted, so those rules are revoked first. */
export function planGroupDeletions({ groups }: Account): Write[] {
  return groups.flatMap((live): Write[] => [
    ...planRevocation(
      live,
      live.rules.filter(({ source }) => groups.some(({ id }) => id === source)),
      [],
    ),
    {
      stage: STAGES.delete,
      effects: [{ action: "delete", target: `the security group ${live.name}` }],
      run: (ec2) => ec2.deleteGroup(live),
    },
  ]);
}
