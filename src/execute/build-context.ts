import type { HostState } from "../agent/rpc/handlers/observe.ts";
import { compileBlueprint, listLiveQueries } from "../blueprint/compile.ts";
import { LOCAL_ENDPOINT } from "../blueprint/endpoint.ts";
import { getObjectKey } from "../blueprint/objects.ts";
import { loadAgentPackage } from "../inventory/agent-package.ts";
import type { ConnectionPool } from "../inventory/connection-pool.ts";
import { createEmptyControlPlaneState } from "../inventory/empty-state.ts";
import { collectFacts } from "../inventory/facts.ts";
import { resolveClusterIdentity } from "../inventory/identity.ts";
import { readLiveObjects } from "../inventory/live-objects.ts";
import type { ObservedState } from "../inventory/observe.ts";
import { getListedStates } from "../inventory/observe.ts";
import { getObjectName } from "../kube/nodes.ts";
import type { PlanContext } from "../plan/context.ts";
import { withoutMovedObjects } from "../plan/diff/charts.ts";
import { diffHost } from "../plan/diff/hosts.ts";
import { diffObjects, listDesiredLiveObjects } from "../plan/diff/objects.ts";
import { checkDrainability } from "../plan/preconditions/drain.ts";
import { checkExternalServices } from "../plan/preconditions/external-services.ts";
import { PRECONDITIONS } from "../plan/preconditions/index.ts";
import { isDrainedOnRemoval } from "../plan/preconditions/membership.ts";
import type { Requests } from "../plan/requests.ts";
import { buildSchedule, listDrainedNodes, type NodeState, type Schedule } from "../plan/schedule.ts";
import { applyStagedChanges, planStagedChanges } from "../plan/staged-changes.ts";
import { PATHS } from "../protocol/paths.ts";
import { getVersions } from "../spec/versions.ts";
import type { StagedChanges } from "../state/applied.ts";
import { combineErrors, withDefaultCode } from "../util/errors.ts";
import { createSelfSignedCertificate } from "../util/self-signed.ts";
import { planReleases } from "./plan-charts.ts";
import type { Run } from "./run.ts";

export function throwIfFailures(failures: unknown[]): void {
  if (failures.length > 0) throw withDefaultCode("precondition-failed", combineErrors(failures));
}

/** Compares the spec with the observed state, and throws if a precondition fails. Read-only. */
export async function buildPlanContext(run: Run, observed: ObservedState, requests: Requests): Promise<PlanContext> {
  const { connections, kube } = run;
  const now = Date.now();
  const { spec: desired, record: retained } = run.resolve(observed);
  const stagedChanges = planStagedChanges(desired, observed, now);
  const spec = applyStagedChanges(desired, stagedChanges);
  run.spec = spec;
  const { remove = [], replace = [], limit } = requests;
  const { applied, cluster } = observed;
  const identity = resolveClusterIdentity(spec.name, { states: getListedStates(spec, observed) });
  if (observed.clusterFailure && applied?.established) throw observed.clusterFailure;
  const observation = { spec, writtenSpec: run.writtenSpec, observed, requests, identity, stagedChanges };
  throwIfFailures(PRECONDITIONS.observed.flatMap((check) => check(observation)));

  const { blueprint, nodeStates, charts } = await buildNodeStates(run, observed, requests, stagedChanges);
  throwIfFailures([
    ...PRECONDITIONS.compared.flatMap((check) => check({ ...observation, nodeStates })),
    ...connections.artifactProvider.findMissing(nodeStates.flatMap(({ diff }) => diff?.artifacts ?? [])),
  ]);
  const established = applied?.established ?? false;
  const schedule = buildSchedule(nodeStates, { spec, established, isApiAvailable: cluster !== undefined, limit });
  const drainedNodes = [
    ...listDrainedNodes(schedule, nodeStates),
    ...[...remove, ...replace].filter((name) => isDrainedOnRemoval(name, observed, identity, requests)),
  ];
  const readableObjects = blueprint.objects.filter((object) => !cluster?.unreadable[getObjectKey(object)]);
  const [objects, contents, blockers] = await Promise.all([
    diffObjects(readableObjects, cluster?.objects, kube),
    readContents(schedule, connections),
    cluster && !requests.stageOnly ? checkDrainability(kube, drainedNodes, spec.upgrade.drain) : [],
  ]);
  throwIfFailures(blockers);
  // While the API is down, an annotation on a live Service is unknown, and must not block the repair.
  if ((cluster || !established) && !requests.stageOnly)
    throwIfFailures(await checkExternalServices(cluster && kube, blueprint, objects, ...charts));
  return {
    spec,
    retained,
    requests,
    now,
    observed,
    identity,
    stagedChanges,
    blueprint,
    nodeStates,
    schedule,
    ...withoutMovedObjects(
      { objects, charts },
      listDesiredLiveObjects(blueprint.objects, cluster?.objects, objects.apply),
    ),
    contents,
  };
}

export async function buildNodeStates(
  run: Run,
  observed: ObservedState,
  { replace = [], renewCertificates }: Requests,
  { endpoint }: StagedChanges = {},
): Promise<Pick<PlanContext, "blueprint" | "nodeStates" | "charts">> {
  const { spec } = run;
  const { artifactProvider } = run.connections;
  const liveNodes = new Map(observed.cluster?.nodes.map((node) => [getObjectName(node), node]));
  const states = new Map(
    [...observed.states].map(([name, state]) => [name, replace.includes(name) ? toWipedState(state) : state]),
  );
  const facts = collectFacts(
    spec,
    { ...observed, states },
    {
      corporateCa: artifactProvider.corporateCa,
      ...artifactProvider.localSources,
      loadAgentPackage,
      createSelfSignedCertificate,
      liveObjects: await readLiveObjects(run.kube, listLiveQueries(spec), observed),
      retainsBalancer: endpoint?.accepted.includes(LOCAL_ENDPOINT),
    },
  );
  const { facts: expandedFacts, charts } = await planReleases(run, observed, facts);
  const blueprint = compileBlueprint(spec, expandedFacts);
  const options = {
    now: Date.now(),
    getVersion: artifactProvider.getVersion,
    renewCertificates,
    runtime: getVersions(spec).node,
  };
  const nodeStates = blueprint.nodes.flatMap((node): NodeState[] => {
    const [desiredHost, state] = [blueprint.hosts[node.name], states.get(node.name)];
    if (!desiredHost) return [];
    const diff = state && diffHost(node, desiredHost, state, options);
    return [
      {
        node,
        desired: desiredHost,
        state,
        diff,
        live: replace.includes(node.name) ? undefined : liveNodes.get(node.name),
      },
    ];
  });
  return { blueprint, nodeStates, charts };
}

/** The state of a host after it is wiped. */
function toWipedState({ machine, installed, unmanagedContainerd, nftVersion }: HostState): HostState {
  const { agent, runtime } = installed;
  const emptyInstallation = {
    executables: [],
    modules: [],
    sysctls: {},
    files: {},
    artifacts: {},
    cached: [],
    images: [],
    units: [],
  };
  return {
    machine,
    unmanagedContainerd,
    nftVersion,
    installed: { ...emptyInstallation, agent, runtime },
    activeUnits: [],
    controlPlane: createEmptyControlPlaneState(),
  };
}

async function readContents(
  { direct, rolling }: Schedule,
  connections: ConnectionPool,
): Promise<PlanContext["contents"]> {
  const entries = [...direct, ...rolling].map(async ({ node, state, diff }) => {
    // kubeadm copies the secrets of its configuration into the manifests.
    const hasSecrets = state.record?.files[PATHS.kubeadmConfig]?.secret;
    const manifests = (hasSecrets ? [] : state.controlPlane.drifted).flatMap((name) =>
      [PATHS.manifests, PATHS.generated].map((directory) => `${directory}/${name}.yaml`),
    );
    const paths = [
      ...diff.write.filter(({ secret, replacesSecret }) => !secret && !replacesSecret).map(({ path }) => path),
      ...manifests,
    ];
    return [node.name, paths.length > 0 ? await connections.host(node.name).call("readFiles", { paths }) : {}] as const;
  });
  return Object.fromEntries(await Promise.all(entries));
}
