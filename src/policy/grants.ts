/** Evaluates policies for all pods at once: which pods are isolated, and which peers and ports each is allowed. */
import { sortBy } from "es-toolkit";
import { parseCidr } from "../util/address.ts";
import { type AddressRange, coversRange, mergeRanges } from "./blocks.ts";
import type { Direction, Peer, Pod, Policy, PortRange, PortRule, Rule } from "./model.ts";
import type { PodIndex } from "./pod-index.ts";
import { formatSelector } from "./selector.ts";
import { resolvePort } from "./semantics.ts";

/** The addresses of a set of pods. `key` is derived from the selector, so it is stable as pods are added or removed. */
export interface PodGroup {
  key: string;
  addresses: string[];
}

export type Audience = "anyone" | PodGroup | AddressRange[];

/** Allows all `audiences` on all `ports`. The cross product is not expanded, so the size is linear in the rule's. */
export interface Grant {
  /** Ranges that do not overlap. Any port of any protocol when absent. */
  ports?: PortRange[];
  audiences: Audience[];
}

/** Pods that are isolated in one direction and have the same grants. */
export interface Isolation {
  pods: Pod[];
  grants: Grant[];
}

/** Selectors in rules match only the pods in the index of `audiences`. */
export function computeIsolations(
  index: PodIndex,
  audiences: Audiences,
  policies: readonly Policy[],
  direction: Direction,
): Isolation[] {
  const policyIndexesByPod = new Map<Pod, number[]>();
  policies.forEach((policy, policyIndex) => {
    if (!policy[direction]) return;
    for (const pod of index.findPods(policy, { pods: policy.pods })) {
      if (!policyIndexesByPod.get(pod)?.push(policyIndex)) policyIndexesByPod.set(pod, [policyIndex]);
    }
  });

  const hasNamedPorts = policies.map(
    (policy) => direction === "ingress" && policy.ingress?.some(({ ports }) => ports.some((port) => "name" in port)),
  );
  const isolations = new Map<string, Isolation>();
  for (const [pod, indexes] of policyIndexesByPod) {
    const key = `${indexes}${indexes.some((policyIndex) => hasNamedPorts[policyIndex]) ? JSON.stringify(pod.namedPorts) : ""}`;
    if (isolations.get(key)?.pods.push(pod)) continue;
    const grants = indexes
      .flatMap((policyIndex) => policies[policyIndex] ?? [])
      .flatMap((policy) =>
        (policy[direction] ?? []).flatMap((rule) =>
          audiences.buildGrants(policy, rule, direction === "ingress" ? pod : undefined),
        ),
      );
    isolations.set(key, { pods: [pod], grants });
  }
  return [...isolations.values()];
}

const mergedBlocks = new WeakMap<Rule, AddressRange[]>();

/** Returns the same array while the policy is unchanged, so that derived values can be cached too. */
function getMergedBlocks(rule: Rule): AddressRange[] {
  const blocks =
    mergedBlocks.get(rule) ?? mergeRanges(rule.peers.flatMap((peer) => ("ranges" in peer ? peer.ranges : [])));
  mergedBlocks.set(rule, blocks);
  return blocks;
}

function mergePortRanges(ranges: PortRange[]): PortRange[] {
  const merged: PortRange[] = [];
  for (const range of sortBy(ranges, ["protocol", "first"])) {
    const previous = merged.at(-1);
    if (previous?.protocol !== range.protocol || range.first > previous.last + 1) merged.push({ ...range });
    else previous.last = Math.max(previous.last, range.last);
  }
  return merged;
}

/** Resolves peers to addresses, each selector once however many rules use it. */
export class Audiences {
  private readonly groups = new Map<string, PodGroup & { pods: Pod[] }>();
  private readonly namedPortGrants = new Map<string, Grant[]>();
  private readonly name: string;
  private readonly index: PodIndex;

  /** `name` prefixes the group keys, so that they do not collide with those of another index. */
  constructor(name: string, index: PodIndex) {
    this.name = name;
    this.index = index;
  }

  /** Named ports are resolved on `receiver`, or on each peer if it is undefined. */
  buildGrants(policy: Policy, rule: Rule, receiver: Pod | undefined): Grant[] {
    const { peers, ports } = rule;
    const groups = peers.flatMap((peer) => ("ranges" in peer ? [] : this.resolveGroup(policy, peer)));
    const blocks = getMergedBlocks(rule);
    const audiences: Audience[] =
      peers.length === 0
        ? ["anyone"]
        : [...groups.filter(({ addresses }) => addresses.length > 0), ...(blocks.length > 0 ? [blocks] : [])];
    if (audiences.length === 0) return [];
    if (ports.length === 0) return [{ audiences }];
    const peerPorts = receiver ? [] : ports.filter((port) => "name" in port);
    return [
      { ports: mergePortRanges(ports.flatMap((port) => resolvePort(port, receiver))), audiences },
      ...peerPorts.flatMap((port) =>
        (peers.length > 0 ? peers : [undefined]).flatMap((peer) => this.buildNamedPortGrants(policy, peer, port)),
      ),
    ];
  }

  private resolveGroup(policy: Policy, peer: Exclude<Peer, { ranges: unknown }>): PodGroup & { pods: Pod[] } {
    const scope = peer.namespaces ? `[${formatSelector(peer.namespaces)}]` : policy.namespace;
    const key = `${this.name}/${scope}/${formatSelector(peer.pods)}`;
    let group = this.groups.get(key);
    if (!group) {
      const pods = this.index.findPods(policy, peer);
      group = { key, pods, addresses: pods.flatMap((pod) => pod.addresses) };
      this.groups.set(key, group);
    }
    return group;
  }

  /** Returns one grant for each port number that the named port resolves to on the peers. */
  private buildNamedPortGrants(policy: Policy, peer: Peer | undefined, rule: PortRule): Grant[] {
    const block = peer && "ranges" in peer ? peer : undefined;
    const group = peer && !("ranges" in peer) ? this.resolveGroup(policy, peer) : undefined;
    const key = JSON.stringify([this.name, group?.key, block?.cidr, block?.except, rule]);
    const cached = this.namedPortGrants.get(key);
    if (cached) return cached;
    const grants = new Map<number, { ports: PortRange[]; audiences: [PodGroup] }>();
    for (const pod of group?.pods ?? this.index.pods) {
      for (const ports of resolvePort(rule, pod)) {
        const grant = grants.get(ports.first) ?? {
          ports: [ports],
          audiences: [{ key: `${key}${ports.first}`, addresses: [] }],
        };
        grant.audiences[0].addresses.push(
          ...pod.addresses.filter((ip) => !block || coversRange(block.ranges, parseCidr(ip))),
        );
        grants.set(ports.first, grant);
      }
    }
    this.namedPortGrants.set(key, [...grants.values()]);
    return [...grants.values()];
  }
}
