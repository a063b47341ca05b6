import { uniq } from "es-toolkit";
import type { CheckedNode, Evidence, Finding, Result } from "../types.ts";

export interface Facts extends Evidence {
  /** The failed probes that no earlier rule has accounted for. */
  failures: Result[];
  byName: ReadonlyMap<string, CheckedNode>;
  /** True while the failures that no rule explains can still be repeated. */
  isProvisional: boolean;
}

export interface Explanation extends Pick<Finding, "cause" | "nodes" | "message" | "fix"> {
  /** Observations from the hosts, in addition to the probes. */
  observed?: string[];
  /** The failed probes that show it. */
  shownBy?: Result[];
  /** Which other failed probes follow from it. */
  explains?: (failure: Result) => boolean;
}

export type Rule = (facts: Facts) => Explanation[];

export const isBetweenHosts = ({ kind }: Result): boolean => kind === "flow" || kind === "mtu";
export const usesPodNetwork = (result: Result): boolean => !isBetweenHosts(result) && result.kind !== "api-to-kubelet";
export const usesService = ({ kind }: Result): boolean =>
  ["service", "local-service", "node-port", "dns", "dns-external"].includes(kind);
/** It may have crossed any node: the cluster picks its destination, or the next hop after it. */
export const mayCrossAnyNode = ({ kind }: Result): boolean =>
  ["service", "node-port", "dns", "dns-external", "ingress"].includes(kind);

export function involvesNode(nodes: string[]): (result: Result) => boolean {
  const names = new Set(nodes);
  return ({ from, to = "" }) => names.has(from) || names.has(to);
}

/** Matches probes that fail when pods on `nodes` lose connectivity. A failed `deny` probe did connect, so it is excluded. */
export function matchPodNetworkFailures(nodes: string[]): (result: Result) => boolean {
  const isInvolved = involvesNode(nodes);
  return (result) =>
    usesPodNetwork(result) && result.kind !== "deny" && (isInvolved(result) || mayCrossAnyNode(result));
}

export const listNames = (nodes: { name: string }[]): string[] => nodes.map(({ name }) => name);

export const isHostReachable = ({ inspection, health, healthFailure }: CheckedNode): boolean =>
  Boolean(inspection ?? health ?? healthFailure);

export const listSources = (results: Result[]): string[] => uniq(results.map(({ from }) => from));
export const listTargets = (results: Result[]): string[] => uniq(results.flatMap(({ to }) => to ?? []));
