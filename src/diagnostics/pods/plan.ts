import { getFamily } from "../../util/address.ts";
import { groupValues } from "../group.ts";
import { samplePairs, takeRoundRobin } from "../sample.ts";
import { type CheckedNode, NO_HOST_ACCESS, PROBES, type Probe, type ProbeKind, type Skip } from "../types.ts";
import type { Deployed } from "./deploy.ts";
import { type ExternalLookups, planDnsProbes } from "./dns.ts";
import { getIngressHost, POD_PORTS, SERVICES } from "./workload.ts";

export interface Capabilities {
  /** The nodes whose hosts can run probes. */
  hosts: ReadonlySet<string>;
  apiServers: string[];
  /** Set if NetworkPolicy is not expected to be enforced. */
  policySkipReason?: string;
  lookups?: ExternalLookups;
}

const SERVERS_PER_CLIENT = 2;

/** The probes of a running cluster, and what cannot be probed. `nodes` are those that were assigned probe pods. */
export function planPodProbes(
  nodes: CheckedNode[],
  deployed: Deployed,
  { hosts, apiServers, policySkipReason, lookups }: Capabilities,
): { probes: Probe[]; skipped: Skip[] } {
  const probes: Probe[] = [];
  const addProbe = (
    kind: ProbeKind,
    from: string,
    to: string | undefined,
    address: string,
    overrides: Partial<Probe> = {},
  ): unknown => probes.push({ kind, from, to, protocol: "tcp", address, port: POD_PORTS.open, ...overrides });
  const getPodAddresses = (name: string): string[] => {
    const state = deployed.pods.get(name)?.state;
    return state && "addresses" in state ? state.addresses : [];
  };
  const running = nodes.filter(({ name }) => getPodAddresses(name).length > 0);
  const nodeNames = new Set(nodes.map(({ name }) => name));
  // The same sample as the hosts' ports were probed on, so that one can explain the other.
  const peers = groupValues(samplePairs(nodes, nodes), ([from]) => from.name);
  const { [SERVICES.anywhere]: anywhere, [SERVICES.local]: local } = deployed.services;
  const dnsServers = deployed.dns.servers.filter(({ node }) => nodeNames.has(node));
  const controllers = deployed.ingress?.controllers.filter(({ node }) => nodeNames.has(node)) ?? [];

  for (const [index, node] of running.entries()) {
    const from = node.name;
    const others = (peers.get(from) ?? []).map(([, to]) => to).filter(({ name }) => getPodAddresses(name).length > 0);
    const next = running[(index + 1) % running.length];
    for (const peer of [node, ...others]) {
      for (const address of getPodAddresses(peer.name)) {
        addProbe("pod", from, peer.name, address);
        if (peer !== node) addProbe("large", from, peer.name, address);
        if (hosts.has(from)) addProbe("host-to-pod", from, peer.name, address);
        if (!policySkipReason && (peer === node || peer === next))
          addProbe("deny", from, peer.name, address, { port: POD_PORTS.denied });
      }
      const [address] = peer.addresses;
      const isServed =
        address && local?.addresses.some((serviceAddress) => getFamily(serviceAddress) === getFamily(address));
      if (isServed && (peer !== node || others.length === 0))
        addProbe("node-port", from, peer.name, address, { port: local?.nodePort });
    }
    for (const address of anywhere?.addresses ?? []) addProbe("service", from, undefined, address);
    for (const address of local?.addresses ?? []) addProbe("local-service", from, from, address);
    probes.push(...planDnsProbes(node, takeRoundRobin(dnsServers, index, SERVERS_PER_CLIENT), deployed, lookups));
    for (const { node, address, port } of takeRoundRobin(controllers, index, 1))
      addProbe("ingress", from, node, address, { port, name: getIngressHost(deployed.namespace) });
    for (const server of apiServers) addProbe("api-to-pod", server, from, getPodAddresses(from)[0] ?? "");
  }

  const buildSkip = (condition: boolean, kind: ProbeKind, reason: string, names: string[] = []): Skip[] =>
    condition ? [{ probe: PROBES[kind], nodes: names, reason }] : [];
  const nodesWithoutSsh = running.map(({ name }) => name).filter((name) => !hosts.has(name));
  const resolving = new Set(probes.filter(({ kind }) => kind === "dns-external").map(({ from }) => from));
  const unresolving = running.map(({ name }) => name).filter((name) => hosts.has(name) && !resolving.has(name));
  const ingressSkipReason = deployed.ingress
    ? "no pod of the controller is running"
    : "no single Traefik or ingress-nginx was found";
  return {
    probes,
    skipped: [
      ...(["flow", "mtu", "host-to-pod", "dns-external"] as const).flatMap((kind) =>
        buildSkip(nodesWithoutSsh.length > 0, kind, NO_HOST_ACCESS, nodesWithoutSsh),
      ),
      ...buildSkip(unresolving.length > 0, "dns-external", "the host's own name servers do not respond", unresolving),
      ...(policySkipReason ? buildSkip(true, "deny", policySkipReason) : []),
      ...buildSkip(controllers.length === 0, "ingress", ingressSkipReason),
      ...[...deployed.pods].flatMap(([name, { state }]) =>
        "full" in state ? buildSkip(true, "pod", state.full, [name]) : [],
      ),
    ],
  };
}
