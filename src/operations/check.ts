import { difference } from "es-toolkit";
import { toArch } from "../artifacts/architecture.ts";
import { getPinnedImage } from "../artifacts/catalog.ts";
import { buildAssumedFacts } from "../blueprint/assumed-facts.ts";
import { compileBlueprint } from "../blueprint/compile.ts";
import { getPlugin } from "../blueprint/plugins/index.ts";
import { listNames } from "../diagnostics/diagnosis/rule.ts";
import { addInspections, probeCluster, probeHosts, TIMEOUT_SECONDS } from "../diagnostics/gather.ts";
import type { Hosts } from "../diagnostics/hosts.ts";
import { specToCheckedNode } from "../diagnostics/nodes.ts";
import { createSshAccess } from "../diagnostics/pods/access.ts";
import { withStep } from "../diagnostics/progress.ts";
import { buildReport, buildSkips } from "../diagnostics/report/report.ts";
import type { CheckedNode, Evidence, Report } from "../diagnostics/types.ts";
import { type Run, withRun } from "../execute/run.ts";
import { AddressError, collectHostFacts } from "../inventory/facts.ts";
import { ClusterObserver, type ObservedState } from "../inventory/observe.ts";
import { listConflictingCniFiles } from "../plan/diff/conflicting-cni.ts";
import { isWindows, type NodeSpec, type Spec } from "../spec/index.ts";
import { withErrorContext } from "../util/errors.ts";
import { selectPkiHolders } from "./api.ts";
import { type CheckOptions, createDeadlineSignal, NOT_LINUX } from "./check-options.ts";
import { buildAbsence, inspectClusterNodes } from "./cluster-health.ts";

/** Probes the hosts of a spec: as a preflight if they are unprovisioned, and with pods as well if they are a cluster. */
export function check(spec: Spec, options: CheckOptions = {}): Promise<Report> {
  const startTime = Date.now();
  return withRun(spec, { ...options, signal: createDeadlineSignal(options) }, async (run) => {
    const observed = await withStep(options, "inspect", () => new ClusterObserver(run.connections).add(spec.nodes));
    selectPkiHolders(run, observed);
    const hasCluster = [...observed.states.values()].some(({ record }) => record?.cluster);
    const evidence = await (hasCluster ? probeExistingCluster : probeUnprovisionedHosts)(run, observed, options);
    run.signal.throwIfAborted();
    const windowsSkips = buildSkips(
      spec.nodes.filter(isWindows).map(({ name }) => name),
      NOT_LINUX,
    );
    const metadata = { cluster: spec.name, mode: hasCluster ? "cluster" : "preflight" } as const;
    return buildReport({ ...evidence, skipped: [...evidence.skipped, ...windowsSkips] }, metadata, startTime);
  });
}

function createCniConflictFinder(spec: Spec, { states }: ObservedState): (name: string) => string | undefined {
  // The names of the plugin's files depend on no fact.
  const { hosts } = compileBlueprint(spec, buildAssumedFacts(spec));
  return (name) => {
    const [desired, state] = [hosts[name], states.get(name)];
    return desired && state && listConflictingCniFiles(desired, state).sort()[0];
  };
}

async function probeUnprovisionedHosts(run: Run, observed: ObservedState, options: CheckOptions): Promise<Evidence> {
  const { spec } = run;
  const hosts: Hosts = new Map([...observed.states.keys()].map((name) => [name, run.host(name)]));
  const findConflictingCniFile = createCniConflictFinder(spec, observed);
  const addressOwners = new Map<string, string>();
  const toCheckedNode = (node: NodeSpec): CheckedNode => {
    const state = observed.states.get(node.name);
    if (!state)
      return { ...specToCheckedNode(node), absent: buildAbsence("host-unreachable", observed.failures.get(node.name)) };
    try {
      const facts = collectHostFacts(spec, node, state);
      registerAddresses(node.name, facts.addresses, addressOwners);
      return {
        ...specToCheckedNode(node, facts),
        unprovisioned: true,
        conflictingCniFile: findConflictingCniFile(node.name),
      };
    } catch (error) {
      if (!(error instanceof AddressError)) throw withErrorContext(node.name, error);
      return { ...specToCheckedNode(node), absent: buildAbsence("wrong-interface", error) };
    }
  };
  const nodes = spec.nodes.filter((node) => !isWindows(node)).map(toCheckedNode);
  const timeoutSeconds = options.timeoutSeconds ?? TIMEOUT_SECONDS;
  return addInspections(hosts, await withStep(options, "hosts", () => probeHosts(spec, hosts, nodes, timeoutSeconds)));
}

function registerAddresses(name: string, addresses: string[], addressOwners: Map<string, string>): void {
  for (const address of addresses) {
    const fix = "Set internalAddress, or network.interface, to the network that the hosts share.";
    if (addressOwners.has(address))
      throw new AddressError(`the cluster address ${address} is also ${addressOwners.get(address)}'s`, { fix });
    addressOwners.set(address, name);
  }
}

async function probeExistingCluster(run: Run, observed: ObservedState, options: CheckOptions): Promise<Evidence> {
  // Use the applied spec, since the file may have changed after it was applied.
  const spec = observed.applied ? { ...observed.applied.spec, versions: observed.applied.versions } : run.spec;
  const timeoutSeconds = options.timeoutSeconds ?? TIMEOUT_SECONDS;
  const { hosts, nodes: clusterNodes } = await inspectClusterNodes(run, observed);
  const unprovisionedNames = difference([...observed.states.keys()], listNames(clusterNodes));
  const findConflictingCniFile = createCniConflictFinder(spec, observed);
  const nodes = clusterNodes.map((node) => ({
    ...node,
    conflictingCniFile: findConflictingCniFile(node.name),
  }));
  const skipped = buildSkips(unprovisionedNames, "the node has not joined yet; `hawser up` runs its preflight");
  const hostEvidence = withStep(options, "hosts", () => probeHosts(spec, hosts, nodes, timeoutSeconds)).then(
    (evidence) => ({
      ...evidence,
      skipped: [...evidence.skipped, ...skipped],
    }),
  );
  if (!observed.cluster) return { ...(await addInspections(hosts, await hostEvidence)), isApiUnavailable: true };

  hostEvidence.catch(() => {});
  const image = options.image ?? getPinnedImage(run.spec, "probe");
  await stageProbeImage(run, observed, image, [...hosts.keys()]);
  const availableApiServers = [...run.pkiHolders].filter(
    (name) => !observed.states.get(name)?.controlPlane.failing.includes("kube-apiserver"),
  );
  const access = createSshAccess(
    availableApiServers.map((name) => run.host(name)),
    run.kube,
    run.signal,
  );
  const { enforcesPolicy } = getPlugin(spec).traits(spec);
  return probeCluster({
    access,
    hosts,
    nodes,
    hostEvidence,
    image,
    policySkipReason: enforcesPolicy ? undefined : "the network plugin does not enforce NetworkPolicy",
    onEvent: options.onEvent,
    sharesUpstreams: spec.dns.upstreams.length === 0,
    timeoutSeconds,
  });
}

/** Without a registry, the image is loaded from the bundle. That is done here, so that `up` need not wait for it. */
async function stageProbeImage(run: Run, { states }: ObservedState, image: string, names: string[]): Promise<void> {
  const { artifactProvider } = run.connections;
  if (!artifactProvider.bundle?.images.some(({ reference }) => reference === image)) return;
  // A failure is reported later, when that host's pods do not start.
  await Promise.allSettled(
    names.map(async (name) => {
      const state = states.get(name);
      if (state?.record && !state.installed.images.includes(image))
        await artifactProvider.fetchImage(run.host(name), image, toArch(state.machine.architecture));
    }),
  );
}
