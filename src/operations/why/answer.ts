import { compact, uniq } from "es-toolkit";
import type { NetworkTraits } from "../../blueprint/types.ts";
import { DIRECTIONS, type Direction, getQualifiedName, type Peer, type Port } from "../../policy/model.ts";
import {
  type Connection,
  type Decision,
  type Endpoint,
  evaluateConnection,
  getSelectablePod,
} from "../../policy/semantics.ts";
import { type Family, getAddressAt, getFamily, isCidr } from "../../util/address.ts";
import { UsageError } from "../../util/errors.ts";
import { listUncertainties, listUnusedPolicyNotes } from "./caveats.ts";
import { type Candidate, findCandidates, findReceivers, type Receiver } from "./endpoints.ts";
import type { Inventory } from "./inventory.ts";
import type { Question } from "./question.ts";
import { buildRemedy, buildSelector, type Remedy } from "./remedy.ts";

export interface Answer extends Evaluation {
  /** `allowed` is true only if this is "allowed". `policies` and `denied` describe NetworkPolicy alone. */
  verdict: "allowed" | "denied" | "uncertain";
  /** Why `verdict` is "uncertain". */
  uncertainties: string[];
}

interface Evaluation extends Decision, Port {
  /** The pod, node or address at each end of the connection that was evaluated. */
  from: string;
  to: string;
  /** The directions in which no policy applies, because the pod has `hostNetwork`. */
  hostNetwork: Direction[];
  /** Policies that, added together, would allow the traffic. */
  remedies: Remedy[];
  notes: string[];
}

export interface AnswerInput {
  /** By default that of an address in the question, or else the first that both ends have. */
  family?: Family;
  hostSource?: NetworkTraits["hostSource"];
}

/** For a pod that has no address, as in a manifest. */
const ASSUMED_ADDRESS = { 4: "10.244.0.2", 6: "fd00:10:244::2" };

/** If an endpoint matches several pods, the traffic is allowed only if it is allowed for all of them. */
export function buildAnswer(inventory: Inventory, question: Question, options: AnswerInput = {}): Answer {
  const senders = findCandidates(inventory, question.from);
  const receivers = findReceivers(inventory, question);
  // Only these can select either end. Two large workloads make many pairs.
  const namespaces = new Set([senders[0]?.pod?.namespace, receivers[0]?.pod?.namespace]);
  const relevantInventory = {
    ...inventory,
    policies: inventory.policies.filter(({ namespace }) => namespaces.has(namespace)),
  };
  const evaluation = evaluatePairs(relevantInventory, generatePairs(senders, receivers), options);
  const uncertainties =
    evaluation.exemption === "same pod"
      ? []
      : listUncertainties(inventory, compact([senders[0]?.pod, receivers[0]?.pod]));
  const verdict = uncertainties.length > 0 ? "uncertain" : evaluation.allowed ? "allowed" : "denied";
  const unusedPolicyNotes = evaluation.allowed
    ? listUnusedPolicyNotes(inventory, new Set([...namespaces, inventory.defaultNamespace]))
    : [];
  const notes = [...evaluation.notes, ...unusedPolicyNotes];
  return { verdict, ...evaluation, allowed: verdict === "allowed", uncertainties, notes };
}

/** Returns the first pair that is denied, or else the first pair. */
function evaluatePairs(inventory: Inventory, pairs: Iterable<[Candidate, Receiver]>, options: AnswerInput): Evaluation {
  let first: Evaluation | undefined;
  for (const [sender, receiver] of pairs) {
    const evaluation = evaluatePair(inventory, sender, receiver, options);
    if (!evaluation.allowed) return evaluation;
    first ??= evaluation;
  }
  if (!first) throw new RangeError("there is no connection to evaluate");
  return first;
}

/** Skips self-pairs: a pod can always reach itself, which implies nothing about other replicas. */
function* generatePairs(senders: Candidate[], receivers: Receiver[]): Generator<[Candidate, Receiver]> {
  const isSinglePair = senders.length === 1 && receivers.length === 1;
  for (const sender of senders) {
    for (const receiver of receivers)
      if (isSinglePair || !sender.pod || sender.pod !== receiver.pod) yield [sender, receiver];
  }
}

function evaluatePair(inventory: Inventory, sender: Candidate, receiver: Receiver, options: AnswerInput): Evaluation {
  const family = options.family ?? findCommonFamily(sender, receiver);
  const { protocol, port } = receiver;
  const notes = [...inventory.notes];
  const connection: Connection = { from: toEndpoint(sender, family), to: toEndpoint(receiver, family), protocol, port };

  const tunnelAddress = getSelectablePod(connection.to) && getSubnetAddress(inventory, connection.from, family);
  const tunneledConnection = tunnelAddress && { ...connection, from: { ...connection.from, address: tunnelAddress } };
  const { hostSource = "unknown" } = options;
  const evaluatedConnection = tunneledConnection && hostSource === "subnet-address" ? tunneledConnection : connection;
  const decision = evaluateConnection(inventory, evaluatedConnection);
  if (
    tunneledConnection &&
    hostSource === "unknown" &&
    evaluateConnection(inventory, tunneledConnection).allowed !== decision.allowed
  ) {
    notes.push(
      `The verdict is the opposite where the network gives a node's traffic to pods the source ${tunnelAddress}, as mesh and canal do. With the cluster file (-f), Hawser knows which holds.`,
    );
  }

  notes.push(
    ...listAssumptions(inventory, decision, [sender, receiver], family),
    ...listNodePortNotes(inventory, receiver),
  );
  const remedies = decision.denied.flatMap((direction) => buildRemedy(evaluatedConnection, direction));
  if (remedies.length > 0) notes.push(...listBroadSelectorNotes(evaluatedConnection));
  const hostNetwork = DIRECTIONS.filter((direction) => (direction === "egress" ? sender : receiver).pod?.hostNetwork);
  for (const { label, pod } of decision.allowed ? [] : [sender, receiver]) {
    if (pod?.hostNetwork)
      notes.push(`${label} has hostNetwork, so no podSelector matches it. An ipBlock with its node's address does.`);
  }
  return { ...decision, from: sender.label, to: receiver.label, protocol, port, hostNetwork, remedies, notes };
}

/** The assumptions behind `decision` that the inventory does not confirm. */
function listAssumptions(inventory: Inventory, decision: Decision, candidates: Candidate[], family: Family): string[] {
  const notes = candidates.flatMap(({ label, addresses, pod }) => [
    addresses.length === 0 &&
      hasMatchingPeer(inventory, decision, (peer) => "ranges" in peer) &&
      `${label} has no address, so each ipBlock was tried against ${ASSUMED_ADDRESS[family]}.`,
    pod &&
      !inventory.namespaces.has(pod.namespace) &&
      hasMatchingPeer(inventory, decision, (peer) => "namespaces" in peer) &&
      `The Namespace ${pod.namespace} is not among the objects, so its only label is its name.`,
  ]);
  return uniq(compact(notes));
}

function listBroadSelectorNotes({ from, to }: Connection): string[] {
  return uniq(
    compact([getSelectablePod(from), getSelectablePod(to)])
      .filter((pod) => !buildSelector(pod).matchLabels)
      .map(
        (pod) =>
          `${getQualifiedName(pod)} has no stable label, so that policy covers its whole namespace. Label it first.`,
      ),
  );
}

function listNodePortNotes({ services }: Inventory, { node, port, protocol }: Receiver): string[] {
  return services
    .filter(({ ports }) => node && ports.some((item) => item.nodePort === port && item.protocol === protocol))
    .map((service) => `That is a NodePort. For the pods behind it, ask about service:${getQualifiedName(service)}.`);
}

function findCommonFamily(sender: Candidate, receiver: Candidate): Family {
  const families = [...receiver.addresses, ...sender.addresses].map(getFamily);
  const hasFamily = ({ addresses }: Candidate, family: Family): boolean => addresses.map(getFamily).includes(family);
  return families.find((family) => hasFamily(sender, family) && hasFamily(receiver, family)) ?? families[0] ?? 4;
}

function toEndpoint({ label, pod, node, addresses }: Candidate, family: Family): Endpoint {
  const address = addresses.length > 0 ? addresses.find((item) => getFamily(item) === family) : ASSUMED_ADDRESS[family];
  if (address) return { pod, node, address };
  throw new UsageError(`${label} has no IPv${family} address.`, { fix: "Both ends need an address of one family." });
}

function getSubnetAddress({ nodes }: Inventory, endpoint: Endpoint, family: Family): string | undefined {
  const name = getSelectablePod(endpoint) ? undefined : (endpoint.node ?? endpoint.pod?.node);
  const subnets = name ? nodes.find((node) => node.name === name)?.podCidrs : undefined;
  const subnet = subnets?.find((item) => isCidr(item) && getFamily(item) === family);
  return subnet && getAddressAt(subnet, 0);
}

function hasMatchingPeer({ policies }: Inventory, decision: Decision, isMatch: (peer: Peer) => boolean): boolean {
  return decision.policies.some(({ policy: name, direction }) =>
    policies.find((policy) => getQualifiedName(policy) === name)?.[direction]?.some(({ peers }) => peers.some(isMatch)),
  );
}
