/** What must hold before a run changes anything. Pure. */
import { difference } from "es-toolkit";
import type { HostState } from "../../agent/rpc/handlers/observe.ts";
import { belongsToCluster } from "../../inventory/identity.ts";
import { getListedStates, type ObservedState } from "../../inventory/observe.ts";
import { getObjectName, hasReported } from "../../kube/nodes.ts";
import type { Spec } from "../../spec/index.ts";
import { UnreachableError } from "../../ssh/errors.ts";
import type { StagedChanges } from "../../state/applied.ts";
import type { Identity } from "../../state/host-record.ts";
import { HawserError, withErrorContext } from "../../util/errors.ts";
import { isNew } from "../node-phase.ts";
import type { Requests } from "../requests.ts";
import { isIgnored, listExcludedNodes, type NodeState } from "../schedule.ts";
import { listStagedChanges, STAGED_SETTINGS } from "../staged-changes.ts";
import { checkEtcdData } from "./etcd.ts";
import { checkFloatingAddresses } from "./floating-addresses.ts";
import { checkMembership } from "./membership.ts";
import { checkAddonRemoval, checkOmittedProtections } from "./omissions.ts";
import { checkPlatform } from "./platform.ts";
import {
  checkDiskSpace,
  checkHostIdentity,
  checkImmutableSettings,
  checkNodeRemoval,
  checkVersionChange,
} from "./settings.ts";
import { checkEtcdChange, checkPartialRollouts, checkSupport } from "./versions.ts";

const failIf = (condition: unknown, message: string, fix?: string): HawserError[] =>
  condition ? [new HawserError(message, { fix })] : [];

/** What is known before the blueprint is compiled. */
export interface Observation {
  spec: Spec;
  writtenSpec: Spec;
  observed: ObservedState;
  requests: Requests;
  identity: Identity | undefined;
  stagedChanges: StagedChanges;
}

/** With each listed node compared with its blueprint. */
export interface Comparison extends Observation {
  nodeStates: NodeState[];
}

/** Returns the failures. */
type Precondition<Input> = (input: Input) => unknown[];

const listStates = ({ spec, observed }: Observation): HostState[] => [...getListedStates(spec, observed).values()];

/** All failures of a group are reported together. The second group is checked once the first holds. */
export const PRECONDITIONS: { observed: Precondition<Observation>[]; compared: Precondition<Comparison>[] } = {
  observed: [
    ({ observed, requests: { remove = [], replace = [] } }) => checkEtcdData(observed, [...remove, ...replace]),
    ({ spec, observed, requests }) => checkReachability(spec, observed, requests.replace ?? []),
    ({ spec, observed: { applied } }) => (applied ? checkImmutableSettings(spec, applied.spec) : []),
    ({ spec, observed, requests }) => checkOperatingSystems(spec, observed, requests.replace ?? []),
    checkVersions,
    ({ spec, observed, requests: { remove = [], replace = [] } }) => checkNodeRemoval(spec, observed, remove, replace),
    checkLimit,
    (input) => checkPartialRollouts(input.writtenSpec, input.spec, listStates(input)),
    ({ spec, observed, requests }) => checkAddonRemoval(spec, observed.applied?.spec, requests.removeAddons),
    ({ writtenSpec, observed }) => checkOmittedProtections(writtenSpec, observed.applied?.spec),
  ],
  compared: [
    ({ spec, observed, identity, requests }) => checkPkiPresence(spec, observed, identity, requests.replace ?? []),
    ({ spec, observed, identity, nodeStates }) =>
      nodeStates.flatMap((nodeState) => checkHost(spec, nodeState, observed, identity)),
    ({ spec, observed, identity, requests }) => checkMembership(spec, observed, identity, requests),
    ({ nodeStates, observed, requests }) =>
      requests.renewCertificates ? checkRenewal(nodeStates, observed.applied?.established ?? false) : [],
    checkStagedChanges,
    ({ spec, nodeStates }) =>
      checkFloatingAddresses(
        spec,
        nodeStates.map(({ node, state }) => ({ node, machine: state?.machine })),
      ),
  ],
};

function checkVersions(input: Observation): unknown[] {
  const { spec, observed } = input;
  const { applied } = observed;
  const controlPlanes = listStates(input).map(({ controlPlane }) => controlPlane);
  return [
    ...checkVersionChange(
      spec.kubernetes.version,
      controlPlanes.flatMap(({ version }) => version ?? []),
    ),
    ...checkSupport(spec),
    ...checkEtcdChange(
      spec,
      controlPlanes.flatMap(({ hasEtcdData, etcdVersion }) => (hasEtcdData && etcdVersion) || []),
    ),
    ...failIf(
      applied?.established && !observed.cluster && applied.spec.kubernetes.version !== spec.kubernetes.version,
      "No API server is reachable, so kubernetes.version cannot change",
      `Repair the cluster first, by running with kubernetes.version ${applied?.spec.kubernetes.version}.`,
    ),
  ];
}

function checkLimit({ spec, observed, requests: { limit } }: Observation): unknown[] {
  const listed = new Set(spec.nodes.map(({ name }) => name));
  return [
    ...(limit ?? []).flatMap((name) => failIf(!listed.has(name), `--limit ${name}: the node is not in the file`)),
    ...failIf(
      limit && !observed.applied?.established,
      "--limit is for a cluster that exists",
      "Create the cluster without --limit first.",
    ),
  ];
}

/** A node that misses a stage would lose the API when the old value is retired. */
function checkStagedChanges({ stagedChanges, nodeStates, observed, requests }: Comparison): unknown[] {
  const excluded = listExcludedNodes(nodeStates, requests);
  const managed = [...nodeStates.map(({ node }) => node.name), ...(requests.remove ?? [])];
  const unmanaged = difference(observed.cluster?.nodes.map(getObjectName) ?? [], managed);
  return listStagedChanges(stagedChanges).flatMap(([key, { isFinished }]) => {
    // A change in progress stays at its stage instead, so that it blocks no repair.
    if (isFinished || observed.applied?.stagedChanges?.[key] || requests.stageOnly || !observed.cluster) return [];
    const { label } = STAGED_SETTINGS[key];
    return [
      ...failIf(
        excluded.length > 0,
        `${label} cannot change while nodes are unreachable, ignored or outside --limit: ${excluded.join(", ")}`,
        `Include or remove those nodes, or set ${label} to the value that the cluster has.`,
      ),
      ...failIf(
        key === "endpoint" && unmanaged.length > 0,
        `${label} cannot change while the cluster has nodes whose kubelet Hawser does not configure: ${unmanaged.join(", ")}`,
        "List those nodes in the file first. A Windows worker must be removed, and joined again afterwards.",
      ),
    ];
  });
}

function checkOperatingSystems({ nodes }: Spec, { applied }: ObservedState, replace: string[]): unknown[] {
  const before = new Map(applied?.spec.nodes.map(({ name, os }) => [name, os]));
  return nodes.flatMap(({ name, os }) => {
    const fix = `Remove the node from the file, run \`hawser up --remove ${name}\`, and then add it again.`;
    return [
      ...failIf((before.get(name) ?? os) !== os, `${name}: os cannot change from ${before.get(name)} to ${os}`, fix),
      ...failIf(
        os === "windows" && replace.includes(name),
        `--replace ${name}: Hawser does not log in to Windows`,
        fix,
      ),
    ];
  });
}

/** Only a recorded node may be unreachable. The state of any other unobserved host is unknown. */
function checkReachability(spec: Spec, { failures, applied, cluster }: ObservedState, replace: string[]): unknown[] {
  const live = new Map(cluster?.nodes.map((node) => [getObjectName(node), node]));
  return spec.nodes.flatMap((node) => {
    const failure = failures.get(node.name);
    const isTolerated = failure instanceof UnreachableError || isIgnored({ node, live: live.get(node.name) });
    const canBeSkipped =
      isTolerated && applied?.established && applied.nodes[node.name] && !replace.includes(node.name);
    return failures.has(node.name) && !canBeSkipped ? [withErrorContext(node.name, failure)] : [];
  });
}

function checkPkiPresence(
  spec: Spec,
  observed: ObservedState,
  identity: Identity | undefined,
  replace: string[],
): unknown[] {
  const hasPki = [...getListedStates(spec, observed)].some(
    ([name, state]) => state.controlPlane.hasPki && belongsToCluster(state, identity) && !replace.includes(name),
  );
  return failIf(
    identity && !hasPki,
    `Some hosts belong to the cluster ${spec.name}, but no listed control plane has its keys.`,
    "Check the control planes' addresses. If they were destroyed, use `hawser restore`.",
  );
}

function checkHost(
  spec: Spec,
  nodeState: NodeState,
  observed: ObservedState,
  identity: Identity | undefined,
): unknown[] {
  const { node, state, diff, live } = nodeState;
  if (!state) return [];
  return [
    ...checkHostIdentity(node, state, observed, identity, hasReported(live)),
    ...(isNew(nodeState) && diff?.artifacts.length ? checkDiskSpace(node, state) : []),
    ...failIf(
      node.providerId && (live?.spec?.providerID ?? node.providerId) !== node.providerId,
      `${node.name}: providerId cannot change from ${live?.spec?.providerID} to ${node.providerId}`,
      `Set it back, or run \`hawser up --replace ${node.name}\`, which makes a new Node.`,
    ),
    ...checkPlatform(spec, state, isNew(nodeState), node).map((failure) => withErrorContext(node.name, failure)),
  ];
}

/** A certificate renewal must not also upgrade or add a node. */
function checkRenewal(nodeStates: NodeState[], isEstablished: boolean): unknown[] {
  const pending = nodeStates.filter(
    (nodeState) => isNew(nodeState) || (nodeState.diff?.reconfigures && !isIgnored(nodeState)),
  );
  return failIf(
    !isEstablished || pending.length > 0,
    `The file has changes that are not yet applied${pending.length > 0 ? `, on ${pending.map(({ node }) => node.name).join(", ")}` : ""}`,
    "Run `hawser up` first, or renew with the file that `hawser status --spec` prints.",
  );
}
