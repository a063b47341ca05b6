import { memoize, sortBy, uniq } from "es-toolkit";
import type { Arch } from "../artifacts/types.ts";
import type { Flow } from "../firewall/flow.ts";
import { isWindows, type Spec } from "../spec/index.ts";
import { getFamily, IPV6_MIN_MTU } from "../util/address.ts";
import { HawserError } from "../util/errors.ts";
import { toYaml } from "../util/formats.ts";
import { buildAgentFiles } from "./components/agent.ts";
import { listComponents } from "./components/index.ts";
import { servesJoinedNodes } from "./components/joined-nodes.ts";
import { buildNetworkManagerFiles } from "./components/network-managers.ts";
import { buildKernelFiles } from "./components/system.ts";
import { getApiEndpoint } from "./endpoint.ts";
import { withHostSettings } from "./host-settings.ts";
import { MANAGED_LABEL, withManagedLabel } from "./objects.ts";
import { getPlugin } from "./plugins/index.ts";
import type { Release } from "./release.ts";
import { buildReleaseContents, listStagedImages, withReleases } from "./release-objects.ts";
import { assignSubnets } from "./subnets.ts";
import type {
  Blueprint,
  ClusterNode,
  Context,
  Facts,
  HostBlueprint,
  HostPart,
  LiveQuery,
  WindowsWorker,
} from "./types.ts";
import { buildWindowsNodes, buildWindowsWorkers } from "./windows/index.ts";

export function listFlows(spec: Spec): Flow[] {
  return listComponents(spec).flatMap((component) => component.flows?.(spec) ?? []);
}

export function listLiveQueries(spec: Spec): LiveQuery[] {
  return listComponents(spec).flatMap((component) => component.queries?.(spec) ?? []);
}

function buildContext(spec: Spec, facts: Facts): Context {
  const subnets = assignSubnets(spec, facts.livePodCidrs);
  const nodes = buildClusterNodes(spec, facts, subnets);
  const network = getPlugin(spec).traits(spec);
  return {
    spec,
    facts,
    nodes,
    windows: buildWindowsNodes(spec, subnets),
    // By name, so that reordering the file restarts nothing.
    controlPlanes: sortBy(
      nodes.filter((node) => node.controlPlane),
      ["name"],
    ),
    network,
    podMtu: computePodMtu(spec, nodes, network.overhead),
    flows: listFlows(spec),
    toSharedYaml: memoize((document: unknown) => toYaml(document), {
      getCacheKey: (document) => JSON.stringify(document),
    }),
  };
}

/** Lists the releases that must be expanded into `facts.releases` before `compileBlueprint`. */
export function listReleases(spec: Spec, facts: Facts): Release[] {
  return collectReleases(buildContext(spec, facts));
}

/** Separate from `compileBlueprint`, since only `render` needs them and each lists every node. */
export function compileWindowsWorkers(spec: Spec, facts: Facts): WindowsWorker[] {
  return buildWindowsWorkers(buildContext(spec, facts));
}

function collectReleases(context: Context): Release[] {
  return listComponents(context.spec).flatMap((component) => component.releases?.(context) ?? []);
}

/** Returns the desired state of the cluster. Pure: the result depends only on `spec` and `facts`. */
export function compileBlueprint(spec: Spec, facts: Facts): Blueprint {
  const context = buildContext(spec, facts);
  const { nodes } = context;
  const components = listComponents(spec);
  const componentObjects = components.flatMap((component) => component.objects?.(context) ?? []);
  const releases = collectReleases(context);
  const contents = buildReleaseContents(spec, releases, facts);
  const getStagedImages = memoize((arch: Arch) => listStagedImages(contents, facts, arch));
  const buildHost = (node: ClusterNode): HostBlueprint => {
    const parts = components.flatMap((component) => component.host?.(context, node) ?? []);
    const host = assembleHostBlueprint(context, node, [...parts, { images: getStagedImages(node.facts.arch) }]);
    return withHostSettings(context, node, host);
  };
  return {
    spec,
    nodes,
    network: context.network,
    flows: context.flows,
    hosts: Object.fromEntries(nodes.map((node) => [node.name, buildHost(node)])),
    windows: context.windows,
    releases,
    releaseImages: uniq(contents.flatMap(({ images }) => images)),
    objects: withReleases(componentObjects, contents).map(withManagedLabel),
    notes: components.flatMap((component) => component.notes?.(context) ?? []),
  };
}

function buildClusterNodes(spec: Spec, facts: Facts, subnets: Map<string, string[]>): ClusterNode[] {
  return spec.nodes
    .filter((node) => !isWindows(node))
    .map((node) => {
      const host = facts.hosts[node.name];
      const primaryAddress = host?.addresses[0];
      if (!host || !primaryAddress) throw new HawserError(`${node.name}: the node's primary address is unknown`);
      const controlPlane = node.roles.includes("control-plane");
      const labels = servesJoinedNodes(spec, facts) ? { ...node.labels, [MANAGED_LABEL]: "true" } : node.labels;
      return { ...node, labels, controlPlane, primaryAddress, podCidrs: subnets.get(node.name) ?? [], facts: host };
    });
}

function computePodMtu(spec: Spec, nodes: ClusterNode[], overhead: number): number {
  const minMtuNode = nodes.reduce((a, b) => (b.facts.link.mtu < a.facts.link.mtu ? b : a));
  const { name, mtu } = minMtuNode.facts.link;
  if (mtu - overhead < IPV6_MIN_MTU && spec.network.podCidrs.map(getFamily).includes(6)) {
    throw new HawserError(
      `${minMtuNode.name}: the pod MTU on ${name} is ${mtu - overhead}, but IPv6 requires at least ${IPV6_MIN_MTU}`,
      { fix: `Raise the MTU of ${name} to ${IPV6_MIN_MTU + overhead}, or use a backend with less overhead.` },
    );
  }
  if (spec.network.mtu === "auto") return mtu - overhead;
  if (minMtuNode.facts.link.networks.length > 0 && spec.network.mtu > mtu - overhead) {
    throw new HawserError(
      `${minMtuNode.name}: network.mtu is ${spec.network.mtu}, but ${name} has MTU ${mtu} and the network overhead is ${overhead} bytes`,
      { fix: `Set network.mtu to ${mtu - overhead} or less, or to auto.` },
    );
  }
  return spec.network.mtu;
}

function assembleHostBlueprint(context: Context, node: ClusterNode, parts: HostPart[]): HostBlueprint {
  const collectUnique = <T>(pick: (part: HostPart) => T[] | undefined): T[] =>
    uniq(parts.flatMap((part) => pick(part) ?? []));
  const modules = collectUnique((part) => part.modules);
  const sysctls = Object.assign({}, ...parts.map((part) => part.sysctls));
  const controllers = Object.assign({}, ...parts.map((part) => part.controllers));
  const cleanupTargets = {
    links: collectUnique((part) => part.cleanupTargets?.links),
    tables: collectUnique((part) => part.cleanupTargets?.tables),
    chains: collectUnique((part) => part.cleanupTargets?.chains),
    paths: collectUnique((part) => part.cleanupTargets?.paths),
    routes: collectUnique((part) => part.cleanupTargets?.routes),
    routeTables: collectUnique((part) => part.cleanupTargets?.routeTables),
    ruleComments: collectUnique((part) => part.cleanupTargets?.ruleComments),
    ipsets: collectUnique((part) => part.cleanupTargets?.ipsets),
  };
  return {
    executables: collectUnique((part) => part.executables),
    modules,
    sysctls,
    artifacts: collectUnique((part) => part.artifacts),
    images: collectUnique((part) => part.images),
    files: [
      ...buildKernelFiles(modules, sysctls),
      ...buildNetworkManagerFiles(cleanupTargets),
      ...collectUnique((part) => part.files),
      ...buildAgentFiles({ node: node.name, server: `https://${getApiEndpoint(context.spec)}`, duties: controllers }),
    ],
    units: collectUnique((part) => part.units),
    cleanupTargets,
  };
}
