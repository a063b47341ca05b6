import { partition } from "es-toolkit";
import type { PlanContext } from "../../plan/context.ts";
import { buildHostEffects } from "../../plan/diff/effects.ts";
import { isNew } from "../../plan/node-phase.ts";
import type { ReachableNodeState } from "../../plan/schedule.ts";
import { UNITS } from "../../protocol/paths.ts";
import { fetchArtifacts, fetchImages, installHostDiff, type PartialHostDiff } from "./install.ts";
import { type Step, stepsIf } from "./step.ts";

/**
 * Partitions a node's diff into `first`, applied on all hosts up front, and `rest`. A new host gets its binaries and a
 * running containerd in `first`; a node in service only fetches binaries.
 */
export function partitionHostDiff(nodeState: ReachableNodeState): { first: PartialHostDiff; rest: PartialHostDiff } {
  const { executables, images, ...rest } = nodeState.diff;
  if (!isNew(nodeState)) {
    const canTakeImages = nodeState.state.activeUnits.includes(UNITS.containerd);
    return canTakeImages
      ? { first: { executables, images }, rest }
      : { first: { executables }, rest: { ...rest, images } };
  }
  const { agent, runtime, artifacts, kernel, kubeletCredential, remove, disable } = rest;
  const [early, late] = partition(rest.write, (file) => file.early === true);
  const [start, restart] = [rest.start, rest.restart].map((units) =>
    partition(units, (unit) => unit === UNITS.containerd),
  );
  return {
    first: {
      agent,
      runtime,
      executables,
      images,
      artifacts,
      kernel,
      write: early,
      start: start?.[0],
      restart: restart?.[0],
    },
    rest: { kubeletCredential, remove, disable, write: late, start: start?.[1], restart: restart?.[1] },
  };
}

/** Download, package and disk space failures occur here, before any host is enrolled or disrupted. */
export function planPrepareSteps(nodeStates: ReachableNodeState[], contents: PlanContext["contents"]): Step[] {
  return nodeStates.flatMap((nodeState) => {
    const { node, desired, state, diff } = nodeState;
    const { first } = partitionHostDiff(nodeState);
    const isNewHost = isNew(nodeState);
    const fetchEffects = isNewHost
      ? []
      : diff.artifacts.map(({ name, version }) => ({ action: "run" as const, target: `fetch ${name} ${version}` }));
    const effects = [...buildHostEffects(first, contents[node.name] ?? {}), ...fetchEffects];
    const needsPreflight = isNewHost && node.controlPlane && !state.kubernetesMarkerPath && !state.record?.cluster;
    return stepsIf(effects.length > 0 || needsPreflight, {
      name: "prepare",
      node: node.name,
      after: [`retire:${node.name}`],
      effects,
      async run(run) {
        const host = run.host(node.name);
        const access = run.connections.artifactProvider.access(node.facts.link.networks);
        if (diff.executables.length > 0)
          await host.call("installPackages", { executables: desired.executables, access });
        await fetchArtifacts(run, nodeState);
        if (isNewHost && effects.length > 0) {
          await installHostDiff(run, nodeState, first);
          await host.call("startUnits", { units: [UNITS.containerd] });
        }
        await fetchImages(run, nodeState, first.images);
        if (needsPreflight) await host.call("runKubeadmPreflight");
      },
    });
  });
}
