/** Which network interfaces gain or lose the managed groups. Pure. Tags on an interface record what was done to it. */
import { difference, uniq } from "es-toolkit";
import { getPlugin } from "../blueprint/plugins/index.ts";
import { usesVpcPodAddresses } from "../firewall/flow.ts";
import type { Spec } from "../spec/index.ts";
import type { Effect } from "../util/change.ts";
import { HawserError } from "../util/errors.ts";
import type { Account, Instance } from "./account.ts";
import type { LiveInterface } from "./ec2.ts";
import { hasGroupRole, type SecurityGroup } from "./security-groups.ts";
import { includeWriteIf, STAGES, type Write } from "./write.ts";

const getNodeTag = ({ name }: Spec): string => `hawser.io/${name}/node`;
const getSourceCheckTag = ({ name }: Spec): string => `hawser.io/${name}/source-check`;
const formatInterface = ({ id, instanceId }: LiveInterface): string => (instanceId ? `${id} of ${instanceId}` : id);

/** Whether packets cross the VPC with addresses that it does not know. */
function routesPods(spec: Spec): boolean {
  return !getPlugin(spec).traits(spec).encapsulated && !usesVpcPodAddresses(spec);
}

/** Between subnets, the VPC's router would need a route to each node's pods. */
export function requireRoutableNodes(spec: Spec, { instances }: Account): void {
  const { overhead, external } = getPlugin(spec).traits(spec);
  const subnets = uniq(instances.map(({ main }) => main.subnetId));
  if (!routesPods(spec) || overhead > 0 || external || subnets.length < 2) return;
  const { plugin, backend = "network" } = spec.network;
  throw new HawserError(
    `AWS: ${plugin} ${backend} sends pod packets unencapsulated, but the nodes are in ${subnets.join(" and ")}, and the VPC has no routes to pods`,
    { fix: "Nothing was changed. Use a backend with a tunnel, such as vxlan, or put all nodes in one subnet." },
  );
}

export function planAttachments(spec: Spec, desired: SecurityGroup[], account: Account): Write[] {
  const getGroupId = (name: string): string => account.groups.find((group) => group.name === name)?.id ?? "";
  const isRouted = routesPods(spec);
  return account.instances.flatMap(({ node, main, interfaces }) =>
    interfaces.flatMap((live) => {
      const missing = desired.filter(
        ({ role, name }) => hasGroupRole(node, role) && !live.groupIds.includes(getGroupId(name)),
      );
      const shouldDisableCheck = isRouted && live === main && live.hasSourceCheck;
      const tags = {
        ...(live === main && live.tags[getNodeTag(spec)] !== node.name && { [getNodeTag(spec)]: node.name }),
        ...(shouldDisableCheck && { [getSourceCheckTag(spec)]: "turned off" }),
      };
      const hasNewTags = Object.keys(tags).length > 0;
      const targets = [
        ...missing.map(({ name }) => `attach ${name}`),
        ...(shouldDisableCheck ? ["turn off the source/destination check"] : []),
      ];
      return includeWriteIf(targets.length > 0 || hasNewTags, {
        stage: STAGES.attach,
        node: node.name,
        effects: [{ action: "update", target: `${formatInterface(live)}: ${targets.join(", ") || "tag it"}` }],
        async run(ec2) {
          if (hasNewTags) await ec2.tag(live, tags);
          if (missing.length > 0)
            await ec2.setGroups(live, [...live.groupIds, ...missing.map(({ name }) => getGroupId(name))]);
          if (shouldDisableCheck) await ec2.setSourceCheck(live, false);
        },
      });
    }),
  );
}

/** Interfaces that received the managed groups for a node which now has another instance, or none. */
export function listFormerNodes(
  spec: Spec,
  { interfaces, instances }: Account,
): { name: string; live: LiveInterface }[] {
  const current = new Set(instances.map(({ main }) => main.instanceId));
  return interfaces.flatMap((live) => {
    const name = live.tags[getNodeTag(spec)];
    return name && !current.has(live.instanceId) ? [{ name, live }] : [];
  });
}

/** Detaches groups from the former instances of the nodes in `names`, and from nodes whose role no longer needs them. */
export function planDetachments(spec: Spec, desired: SecurityGroup[], account: Account, names: string[]): Write[] {
  const listStaleGroupIds = ({ node }: Instance): string[] =>
    account.groups
      .filter((live) => !desired.some(({ name, role }) => name === live.name && hasGroupRole(node, role)))
      .map(({ id }) => id);
  const former = listFormerNodes(spec, account).filter(({ name }) => names.includes(name));
  return [
    ...account.instances.flatMap((instance) =>
      instance.interfaces.flatMap((live) =>
        planDetachment(account, live, listStaleGroupIds(instance), instance.node.name),
      ),
    ),
    ...former.flatMap(({ name, live }) => {
      const siblings = account.interfaces.filter(({ instanceId }) => instanceId && instanceId === live.instanceId);
      return planRelease(spec, account, uniq([live, ...siblings]), name);
    }),
  ];
}

/** Releases the interfaces of every listed node, and unattached ones, such as those that Cilium leaves. */
export function planInterfaceReleases(spec: Spec, account: Account): Write[] {
  const unattached = account.interfaces.filter(({ instanceId }) => !instanceId);
  return [
    ...account.instances.flatMap(({ node, interfaces }) => planRelease(spec, account, interfaces, node.name)),
    ...planRelease(spec, account, unattached),
  ];
}

/** Instances that have the managed groups but are not listed in the cluster file. */
export function listUnmanagedInstances({ interfaces, instances, groups }: Account): string[] {
  const listed = new Set(instances.map(({ main }) => main.instanceId));
  const groupMembers = interfaces.filter(({ groupIds }) => groups.some(({ id }) => groupIds.includes(id)));
  return uniq(groupMembers.flatMap(({ instanceId }) => (instanceId && !listed.has(instanceId) ? [instanceId] : [])));
}

function planRelease(spec: Spec, account: Account, interfaces: LiveInterface[], node?: string): Write[] {
  const managedIds = account.groups.map(({ id }) => id);
  return interfaces.flatMap((live) => {
    const keys = [getNodeTag(spec), getSourceCheckTag(spec)].filter((key) => key in live.tags);
    const shouldEnableCheck = keys.includes(getSourceCheckTag(spec));
    const target = `${formatInterface(live)}: ${shouldEnableCheck ? "turn on the source/destination check, and " : ""}remove our tags`;
    return [
      ...planDetachment(account, live, managedIds, node),
      // The tags are removed last, since they are how an interrupted run finds the instance again.
      ...includeWriteIf(keys.length > 0, {
        stage: STAGES.revoke,
        node,
        effects: [{ action: "update", target }],
        async run(ec2) {
          if (shouldEnableCheck) await ec2.setSourceCheck(live, true);
          await ec2.untag(live, keys);
        },
      }),
    ];
  });
}

function planDetachment({ groups }: Account, live: LiveInterface, ids: string[], node?: string): Write[] {
  const names = groups.filter(({ id }) => ids.includes(id) && live.groupIds.includes(id)).map(({ name }) => name);
  const effects: Effect[] = [{ action: "update", target: `${formatInterface(live)}: detach ${names.join(", ")}` }];
  return includeWriteIf(names.length > 0, {
    stage: STAGES.detach,
    node,
    effects,
    async run(ec2) {
      const remainingIds = difference(live.groupIds, ids);
      if (remainingIds.length > 0) return ec2.setGroups(live, remainingIds);
      throw new HawserError(
        `AWS: ${formatInterface(live)} has no security group but Hawser's, and EC2 needs it to have one`,
        {
          fix: "Attach another group to the interface, or delete the interface, then run again.",
        },
      );
    },
  });
}
