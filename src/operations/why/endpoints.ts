/** Resolves the endpoints of a question to pods, nodes and addresses. */

import { getQualifiedName, type Port } from "../../policy/model.ts";
import { matchesSelector, toSelector } from "../../policy/selector.ts";
import { findClosestName } from "../../spec/suggest.ts";
import { UsageError } from "../../util/errors.ts";
import type { Inventory, Replica, Service } from "./inventory.ts";
import type { End, Question } from "./question.ts";

export interface Candidate {
  label: string;
  pod?: Replica;
  node?: string;
  addresses: string[];
}

export type Receiver = Candidate & Port;

/** Several for a workload. */
export function findCandidates({ pods, nodes }: Inventory, endpoint: End): Candidate[] {
  const nodeToCandidate = ({ name, addresses }: Inventory["nodes"][number]): Candidate => ({
    label: `node:${name}`,
    node: name,
    addresses,
  });
  if (endpoint.kind === "address") {
    const { address } = endpoint;
    const node = nodes.find(({ addresses }) => addresses.includes(address));
    const pod = pods.find(({ addresses, hostNetwork }) => !hostNetwork && addresses.includes(address));
    return [
      { ...(node ? nodeToCandidate(node) : pod ? podToCandidate(pod) : { label: address }), addresses: [address] },
    ];
  }
  if (endpoint.kind === "node") {
    const node = nodes.find(({ name }) => name === endpoint.name);
    if (node) return [nodeToCandidate(node)];
    throw createNotFoundError(
      "node",
      endpoint.name,
      nodes.map(({ name }) => name),
    );
  }
  const namespacePods = pods.filter(({ namespace }) => namespace === endpoint.namespace);
  const exact = namespacePods.filter(({ name }) => name === endpoint.name);
  const found = exact.length > 0 ? exact : namespacePods.filter(({ workload }) => workload === endpoint.name);
  if (found.length > 0) return preferRunningPods(found).map(podToCandidate);
  const names = pods.flatMap(({ namespace, name, workload }) =>
    [workload ?? name, name].map((item) => `${namespace}/${item}`),
  );
  throw createNotFoundError("pod or workload", getQualifiedName(endpoint), names);
}

export function findReceivers(inventory: Inventory, question: Question): Receiver[] {
  const { to } = question;
  const service = findService(inventory.services, to);
  if (service) return listBackends(inventory, service, question);
  if (to.kind === "service")
    throw createNotFoundError("Service", getQualifiedName(to), inventory.services.map(getQualifiedName));
  const candidates = findCandidates(inventory, to);
  const receivers = candidates.flatMap((candidate) => resolvePort(candidate, question));
  if (receivers.length > 0) return receivers;
  throw createPortNotFoundError(candidates[0]?.label, question, candidates[0]?.pod?.namedPorts ?? []);
}

function findService(services: Service[], endpoint: End): Service | undefined {
  if (endpoint.kind === "address") return services.find(({ addresses }) => addresses.includes(endpoint.address));
  return endpoint.kind === "service"
    ? services.find((item) => getQualifiedName(item) === getQualifiedName(endpoint))
    : undefined;
}

/** Policies see the pod and the port that a Service leads to, never the Service. */
function listBackends({ pods }: Inventory, service: Service, question: Question): Receiver[] {
  const label = `The Service ${getQualifiedName(service)}`;
  const { port, protocol = typeof port === "number" ? "TCP" : undefined } = question;
  const servicePort = service.ports.find(
    (item) => (item.port === port || item.name === port) && item.protocol === (protocol ?? item.protocol),
  );
  if (!servicePort) throw createPortNotFoundError(label, question, service.ports);
  const selector = toSelector({ matchLabels: service.selector });
  const isBackend = (pod: Replica): boolean =>
    selector.length > 0 && pod.namespace === service.namespace && matchesSelector(selector, pod.labels);
  const receivers = preferRunningPods(pods.filter(isBackend)).flatMap((pod) =>
    resolvePort(podToCandidate(pod), { port: servicePort.target, protocol: servicePort.protocol }),
  );
  if (receivers.length > 0) return receivers;
  throw new UsageError(`${label} selects no pod with the port ${servicePort.target}.`, {
    fix: "If its endpoints are set by other means, ask about one of their addresses.",
  });
}

function resolvePort(candidate: Candidate, { port, protocol }: Pick<Question, "port" | "protocol">): Receiver[] {
  if (typeof port === "number") return [{ ...candidate, port, protocol: protocol ?? "TCP" }];
  return (candidate.pod?.namedPorts ?? [])
    .filter((item) => item.name === port && item.protocol === (protocol ?? item.protocol))
    .map(({ port, protocol }) => ({ ...candidate, port, protocol }));
}

/** Leaves out pods that have finished or not yet started, unless there are no others. */
function preferRunningPods(pods: Replica[]): Replica[] {
  const running = pods.filter(({ addresses }) => addresses.length > 0);
  return running.length > 0 ? running : pods;
}

function podToCandidate(pod: Replica): Candidate {
  return { label: getQualifiedName(pod), pod, addresses: pod.addresses };
}

function createNotFoundError(kind: string, name: string, known: string[]): UsageError {
  const matchInOtherNamespace = known.find((item) => item.split("/")[1] === name.split("/").at(-1));
  const suggestion = matchInOtherNamespace ?? findClosestName(name, new Set(known));
  return new UsageError(`There is no ${kind} ${name}.`, {
    fix: suggestion ? `Did you mean ${suggestion}?` : "Check the name and its namespace.",
  });
}

function createPortNotFoundError(
  owner: string | undefined,
  { port, protocol }: Question,
  ports: (Port & { name?: string })[],
): UsageError {
  const known = ports.map((item) => `${item.port}/${item.protocol}${item.name ? ` (${item.name})` : ""}`);
  return new UsageError(`${owner} has no port ${port}${protocol ? `/${protocol}` : ""}.`, {
    fix: known.length > 0 ? `It has ${known.join(", ")}.` : "Specify the port number.",
  });
}
