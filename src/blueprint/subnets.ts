import type { Spec } from "../spec/index.ts";
import { cidrContains, countSubnets, getPrefixLength, getSubnetAt, getSubnetIndex } from "../util/address.ts";
import { HawserError } from "../util/errors.ts";

/** Assigns each node its pod subnets: the live ones, else those of its `index`, else the lowest that are free. */
export function assignSubnets(spec: Spec, live: Record<string, string[]>): Map<string, string[]> {
  const ranges = spec.network.podCidrs.map((cidr, family) => ({
    cidr,
    prefix: spec.network.nodePrefix[family] ?? getPrefixLength(cidr),
  }));
  const capacity = Math.min(...ranges.map(({ cidr, prefix }) => Number(countSubnets(cidr, prefix))));
  const assigned = new Map(Object.entries(live).filter(([, subnets]) => subnets.length > 0));
  const nodeByIndex = new Map<number, string>();
  for (const [name, subnets] of assigned) {
    for (const subnet of subnets) {
      const range = ranges.find(({ cidr }) => cidrContains(cidr, subnet));
      if (range) nodeByIndex.set(getSubnetIndex(range.cidr, subnet), name);
    }
  }
  const allocateSubnets = (name: string, index: number): void => {
    nodeByIndex.set(index, name);
    assigned.set(
      name,
      ranges.map(({ cidr, prefix }) => getSubnetAt(cidr, prefix, index)),
    );
  };

  for (const { name, index } of spec.nodes) {
    if (index === undefined || assigned.has(name)) continue;
    if (nodeByIndex.has(index)) {
      throw new HawserError(`${name}: index ${index} is the subnet of the live node ${nodeByIndex.get(index)}`, {
        fix: "Choose a free index, or omit the index field.",
      });
    }
    allocateSubnets(name, index);
  }
  let nextIndex = 0;
  for (const { name } of spec.nodes) {
    if (assigned.has(name)) continue;
    while (nodeByIndex.has(nextIndex)) nextIndex++;
    if (nextIndex >= capacity) {
      throw new HawserError(`${name}: all ${capacity} subnets of network.podCidrs are allocated`, {
        fix: "Remove a node that is no longer needed.",
      });
    }
    allocateSubnets(name, nextIndex);
  }
  return assigned;
}
