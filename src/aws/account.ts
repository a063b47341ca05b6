import { uniq } from "es-toolkit";
import type { NodeSpec, Spec } from "../spec/index.ts";
import { combineErrors, HawserError } from "../util/errors.ts";
import type { Ec2, LiveGroup, LiveInterface } from "./ec2.ts";
import { GROUP_ROLES, getGroupName } from "./security-groups.ts";

export const CLUSTER_TAG = "hawser.io/cluster";

/** Among an instance's groups, AWS's load balancer controllers add their rules to the one that has this tag. */
export const getKubernetesTag = ({ name }: Spec): string => `kubernetes.io/cluster/${name}`;

export interface Instance {
  node: NodeSpec;
  /** The interface that has the node's address, or else the first. */
  main: LiveInterface;
  interfaces: LiveInterface[];
}

/** The part of an AWS account that concerns one cluster. */
export interface Account {
  vpcId: string;
  ranges: string[];
  /** The managed security groups. */
  groups: LiveGroup[];
  /** The IDs of all groups in the VPC that have the Kubernetes tag. */
  taggedGroupIds: string[];
  /** All interfaces in the VPC. */
  interfaces: LiveInterface[];
  instances: Instance[];
  /** Why each other node has no instance. */
  unmatched: HawserError[];
}

export async function readAccount(ec2: Ec2, spec: Spec): Promise<Account> {
  const allInterfaces = await ec2.listInterfaces(spec.aws?.vpcId);
  const vpcId = spec.aws?.vpcId ?? inferVpcId(spec, allInterfaces);
  const names = GROUP_ROLES.map((role) => getGroupName(spec, role));
  const [ranges, groups, tagged] = await Promise.all([
    ec2.getVpcRanges(vpcId),
    ec2.listGroups(vpcId, "group-name", names),
    ec2.listGroups(vpcId, "tag-key", [getKubernetesTag(spec)]),
  ]);
  const unmanaged = groups.find(({ tags }) => tags[CLUSTER_TAG] !== spec.name);
  if (unmanaged) {
    throw new HawserError(`AWS: ${unmanaged.id} is named ${unmanaged.name}, but Hawser did not make it`, {
      fix: `Delete it or, to have Hawser manage it, tag it ${CLUSTER_TAG}=${spec.name}.`,
    });
  }
  const interfaces = allInterfaces.filter((live) => live.vpcId === vpcId);
  const taggedGroupIds = tagged.map(({ id }) => id);
  return { vpcId, ranges, groups, taggedGroupIds, interfaces, ...matchInstances(spec, vpcId, interfaces) };
}

function inferVpcId(spec: Spec, allInterfaces: LiveInterface[]): string {
  const counts = [...Map.groupBy(allInterfaces, ({ vpcId }) => vpcId)].map(([vpcId, interfaces]) => ({
    vpcId,
    matches: matchInstances(spec, vpcId, interfaces).instances.length,
  }));
  const maxMatches = Math.max(Math.floor(spec.nodes.length / 2) + 1, ...counts.map(({ matches }) => matches));
  const candidateIds = counts.filter(({ matches }) => matches === maxMatches).map(({ vpcId }) => vpcId);
  const [vpcId, other] = candidateIds;
  if (vpcId && !other) return vpcId;
  const found = vpcId ? `${candidateIds.join(" and ")} each have` : `no VPC in ${spec.aws?.region} has`;
  throw new HawserError(`AWS: ${found} instances for most of the nodes`, { fix: "Set aws.vpcId." });
}

function matchInstances(
  { nodes }: Spec,
  vpcId: string,
  all: LiveInterface[],
): Pick<Account, "instances" | "unmatched"> {
  const attached = all.filter(({ instanceId }) => instanceId);
  const byInstance = Map.groupBy(attached, ({ instanceId = "" }) => instanceId);
  const byAlias = new Map(attached.flatMap((live) => live.aliases.map((alias) => [alias, live] as const)));
  const owners = new Map<string, string>();
  const [instances, unmatched]: [Instance[], HawserError[]] = [[], []];
  for (const node of nodes) {
    const aliases = uniq([...node.internalAddress, node.address.toLowerCase()]);
    // If `instanceId` is set, the SSH address may be that of a gateway that forwards to the instance.
    const identifyingAliases = node.instanceId
      ? aliases.filter((alias) => alias !== node.address.toLowerCase())
      : aliases;
    const addressMatch = identifyingAliases.map((alias) => byAlias.get(alias)).find(Boolean);
    const id = node.instanceId ?? addressMatch?.instanceId ?? "";
    const interfaces = byInstance.get(id) ?? [];
    const main =
      addressMatch ??
      interfaces.find((live) => live.aliases.includes(node.address)) ??
      interfaces.find(({ primary }) => primary) ??
      interfaces[0];
    const addUnmatched = (problem: string): unknown =>
      unmatched.push(new HawserError(`${node.name}: ${problem}`, { fix: "Check its instanceId and internalAddress." }));
    if (!main || interfaces.length === 0)
      addUnmatched(`${vpcId} has no instance ${node.instanceId ?? `at ${aliases.join(" or ")}`}`);
    else if (main.instanceId !== id) addUnmatched(`its address belongs to ${main.instanceId}, not to ${id}`);
    else if (owners.has(id)) addUnmatched(`${id} is also the instance of ${owners.get(id)}`);
    else {
      owners.set(id, node.name);
      instances.push({ node, main, interfaces });
    }
  }
  return { instances, unmatched };
}

export function requireInstances({ unmatched }: Account): void {
  if (unmatched.length > 0) throw combineErrors(unmatched);
}
