/** NetworkPolicy semantics. `evaluateConnection` applies them to one connection, the agent to all at once. */
import { parseCidr } from "../util/address.ts";
import { coversRange } from "./blocks.ts";
import {
  type Direction,
  getQualifiedName,
  type Namespace,
  type Peer,
  type Pod,
  type PodPeer,
  type Policy,
  type Port,
  type PortRange,
  type PortRule,
  toNamespace,
} from "./model.ts";
import { matchesSelector } from "./selector.ts";

export interface PolicyState {
  namespaces: ReadonlyMap<string, Namespace>;
  policies: readonly Policy[];
}

/** One end of a connection: a pod, a node (`node` without `pod`), or an address outside the cluster. */
export interface Endpoint {
  pod?: Pod;
  node?: string;
  address?: string;
}

export interface Connection extends Port {
  from: Endpoint;
  to: Endpoint;
}

/** The result of one policy that isolates a pod. Rules are identified by zero-based index. */
export interface PolicyVerdict {
  policy: string;
  direction: Direction;
  /** Rules that allow the traffic. */
  rules: number[];
  /** Rules that allow this peer, but only on other ports. */
  otherPorts: number[];
}

export interface Decision {
  allowed: boolean;
  /** Why no policy was evaluated, for traffic that is always allowed. */
  exemption?: "same pod" | "own node";
  /** Empty for a direction in which the pod is not isolated. */
  policies: PolicyVerdict[];
  denied: Direction[];
}

export function evaluateConnection(state: PolicyState, connection: Connection): Decision {
  const [from, to] = [getSelectablePod(connection.from), getSelectablePod(connection.to)];
  const exemption = getExemption(connection);
  if (exemption) return { allowed: true, exemption, policies: [], denied: [] };

  const evaluateDirection = (direction: Direction, subject: Pod | undefined, remote: Endpoint): PolicyVerdict[] =>
    state.policies.flatMap((policy) => {
      const rules = policy[direction];
      if (!rules || !subject || !selectsPod(policy, subject)) return [];
      const verdict: PolicyVerdict = { policy: getQualifiedName(policy), direction, rules: [], otherPorts: [] };
      rules.forEach(({ peers, ports }, index) => {
        if (peers.length > 0 && !peers.some((peer) => isPeer(state, policy, peer, remote))) return;
        const isPortAllowed =
          ports.length === 0 || ports.some((rule) => isInPortRanges(resolvePort(rule, to), connection));
        (isPortAllowed ? verdict.rules : verdict.otherPorts).push(index);
      });
      return [verdict];
    });
  const verdictsByDirection = [
    evaluateDirection("egress", from, connection.to),
    evaluateDirection("ingress", to, connection.from),
  ];
  const denied = verdictsByDirection.flatMap((verdicts) =>
    verdicts.some(({ rules }) => rules.length > 0) ? [] : (verdicts[0]?.direction ?? []),
  );
  return { allowed: denied.length === 0, policies: verdictsByDirection.flat(), denied };
}

function getExemption({ from, to }: Connection): Decision["exemption"] {
  const [source, target] = [getSelectablePod(from), getSelectablePod(to)];
  if (!target) return undefined;
  if (source) return source === target ? "same pod" : undefined;
  const node = from.node ?? from.pod?.node;
  return node !== undefined && node === target.node ? "own node" : undefined;
}

/** A hostNetwork pod is treated as its node: no policy selects it, as a subject or as a peer. */
export function getSelectablePod({ pod }: Endpoint): Pod | undefined {
  return pod?.hostNetwork ? undefined : pod;
}

export function selectsPod(policy: Policy, pod: Pod): boolean {
  return policy.namespace === pod.namespace && matchesSelector(policy.pods, pod.labels);
}

export function reachesNamespace(policy: Policy, { namespaces }: PodPeer, { name, labels }: Namespace): boolean {
  return namespaces ? matchesSelector(namespaces, labels) : name === policy.namespace;
}

export function isPeer(state: PolicyState, policy: Policy, peer: Peer, endpoint: Endpoint): boolean {
  if ("ranges" in peer) return endpoint.address !== undefined && coversRange(peer.ranges, parseCidr(endpoint.address));
  const pod = getSelectablePod(endpoint);
  if (!pod) return false;
  const namespace = state.namespaces.get(pod.namespace) ?? toNamespace({ metadata: { name: pod.namespace } });
  return reachesNamespace(policy, peer, namespace) && matchesSelector(peer.pods, pod.labels);
}

/** A named port is resolved on `receiver`, whichever endpoint the policy selects. */
export function resolvePort(rule: PortRule, receiver: Pod | undefined): PortRange[] {
  if (!("name" in rule)) return [rule];
  return (receiver?.namedPorts ?? [])
    .filter(({ name, protocol }) => name === rule.name && protocol === rule.protocol)
    .map(({ protocol, port }) => ({ protocol, first: port, last: port }));
}

function isInPortRanges(ranges: PortRange[], { protocol, port }: Port): boolean {
  return ranges.some((range) => range.protocol === protocol && range.first <= port && port <= range.last);
}
