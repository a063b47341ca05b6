import { uniq } from "es-toolkit";
import { formatList } from "../format.ts";
import { groupValues } from "../group.ts";
import { API_SERVER, type Result } from "../types.ts";

/** Failed paths that have something in common. */
export interface FailureGroup {
  /** `into`, `out-of` and `around` attribute the fault to `nodes`; for `between`, either end or the network may be at fault. */
  shape: "everywhere" | "around" | "into" | "out-of" | "between";
  nodes: string[];
  sources: string[];
  targets: string[];
  failures: Result[];
}

type Path = Pick<Result, "from" | "to">;

const getSource = ({ from }: Path): string => from;
const getTarget = ({ to = "" }: Path): string => to;
export const getPathKey = (result: Path): string => `${getSource(result)}>${getTarget(result)}`;

/**
 * Finds the fewest nodes that account for `failures`, given all `results`. A single node is faulty only
 * when it fails with two or more peers and works with none.
 */
export function groupFailures(failures: Result[], results: Result[]): FailureGroup[] {
  if (failures.length === 0) return [];
  const failed = new Set(failures.map(getPathKey));
  const working = results.filter((result) => result.status === "passed" && !failed.has(getPathKey(result)));
  const endpoints = failures.slice(0, 1).flatMap((first) => [getSource(first), getTarget(first)]);
  const hasCommonEndpoint = endpoints.some((name) => failures.every(({ from, to }) => from === name || to === name));
  if (working.length === 0 && !hasCommonEndpoint) return [buildGroup("everywhere", failures)];

  const findFaultyNodes = (getEndpoint: typeof getSource): Set<string> => {
    const healthyNodes = new Set(working.map(getEndpoint));
    const suspects = [...groupValues(failures, getEndpoint)].filter(([name]) => !healthyNodes.has(name));
    return new Set(suspects.filter(([, group]) => uniq(group.map(getPathKey)).length > 1).map(([name]) => name));
  };
  const [inboundFaulty, outboundFaulty] = [findFaultyNodes(getTarget), findFaultyNodes(getSource)];
  const isFaultyInBothDirections = (name: string): boolean => inboundFaulty.has(name) && outboundFaulty.has(name);
  const attributeFailure = (result: Result): [FailureGroup["shape"], string] => {
    const [from, to] = [getSource(result), getTarget(result)];
    if (isFaultyInBothDirections(to) || isFaultyInBothDirections(from))
      return ["around", isFaultyInBothDirections(to) ? to : from];
    if (inboundFaulty.has(to)) return ["into", to];
    return outboundFaulty.has(from) ? ["out-of", from] : ["between", ""];
  };
  return [...groupValues(failures, (result) => attributeFailure(result)[0])].map(([shape, group]) =>
    buildGroup(
      shape as FailureGroup["shape"],
      group,
      shape === "between" ? undefined : uniq(group.map((result) => attributeFailure(result)[1])),
    ),
  );
}

function buildGroup(shape: FailureGroup["shape"], failures: Result[], faultyNodes?: string[]): FailureGroup {
  const [sources, targets] = [uniq(failures.map(getSource)), uniq(failures.map(getTarget))];
  return { shape, nodes: faultyNodes ?? uniq([...targets, ...sources]), sources, targets, failures };
}

/** True if the fault that `group` attributes to its nodes would also cause all failures of `other`. */
export function coversGroup({ shape, nodes }: FailureGroup, other: FailureGroup): boolean {
  const [isInbound, isOutbound] = [["into", "around"].includes(shape), ["out-of", "around"].includes(shape)];
  return other.failures.every(
    ({ from, to = "" }) => (isInbound && nodes.includes(to)) || (isOutbound && nodes.includes(from)),
  );
}

/** "w-2: SUBJECT from cp-1 VERB", and likewise for the other shapes. */
export function describeFailures(
  { shape, nodes, sources, targets }: FailureGroup,
  subject: string,
  verb: string,
): string {
  switch (shape) {
    case "everywhere":
      return `${subject} ${verb} between any two nodes`;
    case "around":
      return `${formatList(nodes)}: ${subject} ${verb}, to or from any other node`;
    case "out-of":
      return `${formatList(nodes)}: ${subject} from there ${verb} at ${formatList(targets)}`;
    default:
      return `${formatList(targets)}: ${subject} from ${formatList(sources)} ${verb}`;
  }
}

/** Whether a probe took one of the failed paths in either direction, as its response would have to. */
export function sharesPath({ shape, nodes, failures }: FailureGroup): (result: Result) => boolean {
  const paths = new Set(failures.map(getPathKey));
  const faultyNodes = new Set(shape === "between" ? [] : nodes);
  const ends = new Set(failures.flatMap(({ from, to }) => [from, to]));
  return ({ from, to = "" }) =>
    // Its host is unknown, and may be the other end.
    (from === API_SERVER && ends.has(to)) ||
    (from !== to &&
      (faultyNodes.has(from) || faultyNodes.has(to) || paths.has(`${from}>${to}`) || paths.has(`${to}>${from}`)));
}
