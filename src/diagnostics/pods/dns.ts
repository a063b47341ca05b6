/** Plans DNS probes, each with the response that it expects. */
import { randomBytes } from "node:crypto";
import type { Hosts } from "../hosts.ts";
import type { CheckedNode, Probe } from "../types.ts";
import type { Deployed } from "./deploy.ts";
import type { Target } from "./discover.ts";
import { SERVICES } from "./workload.ts";

/** Has one address, which is the same everywhere, so that the responses to a pod and to its host can be compared. */
const STABLE_NAME = "a.root-servers.net.";

/** How the hosts resolve names outside the cluster. */
export interface ExternalLookups {
  /** A new name, which no cache can hold, so that each query reaches the upstream server. */
  uniqueName: string;
  /** By node, then by name. A name is absent if the host got no response. */
  addresses: ReadonlyMap<string, Record<string, string[]>>;
  /** False if the cluster has upstream servers of its own, whose records may differ from the hosts'. */
  sharesUpstreams: boolean;
}

const listSearchNames = ({ health }: CheckedNode, name: string): string[] =>
  (health?.podResolver.searchDomains ?? []).map((domain) => `${name}${domain}.`);

export async function lookUpExternalNames(
  hosts: Hosts,
  nodes: CheckedNode[],
  { timeoutSeconds, sharesUpstreams }: { timeoutSeconds: number; sharesUpstreams: boolean },
): Promise<ExternalLookups> {
  const uniqueName = `hawser-${randomBytes(4).toString("hex")}.example.com.`;
  const entries = nodes.map(async (node) => {
    const names = [STABLE_NAME, uniqueName, ...listSearchNames(node, uniqueName)];
    // After an error the node's probes are listed as skipped.
    const addresses = await hosts
      .get(node.name)
      ?.call("lookUpNames", { names, timeoutSeconds })
      .catch(() => ({}));
    return [node.name, addresses ?? {}] as const;
  });
  return { uniqueName, addresses: new Map(await Promise.all(entries)), sharesUpstreams };
}

/** Queries from one node's client pod: to its default resolver, and to each of `servers`. */
export function planDnsProbes(
  node: CheckedNode,
  servers: Target[],
  { dns, namespace, services }: Deployed,
  lookups?: ExternalLookups,
): Probe[] {
  const viaService = { from: node.name, protocol: "udp", address: dns.address, port: 53 } as const;
  const direct = servers.map(({ node: to, address, port }) => ({ ...viaService, to, address, port }));
  // A server that has lost its watch on the API still resolves older Services.
  const newService = {
    name: `${SERVICES.anywhere}.${namespace}`,
    expected: services[SERVICES.anywhere]?.addresses.slice(0, 1),
  };
  const apiService = { name: "kubernetes.default", expected: [dns.apiAddress] };
  const externalQueries = lookups ? listExternalQueries(node, lookups) : [];
  return [
    ...[newService, ...(dns.apiAddress ? [apiService] : [])].map(
      (query): Probe => ({ kind: "dns", ...viaService, ...query }),
    ),
    ...direct.map((route): Probe => ({ kind: "dns-server", ...route, ...newService })),
    ...[viaService, ...direct].flatMap((route) =>
      externalQueries.map((query): Probe => ({ kind: "dns-external", ...route, ...query })),
    ),
  ];
}

function listExternalQueries(
  node: CheckedNode,
  { uniqueName, addresses, sharesUpstreams }: ExternalLookups,
): Pick<Probe, "name" | "expected">[] {
  const onHost = addresses.get(node.name) ?? {};
  const stableAddresses = onHost[STABLE_NAME] ?? [];
  // With ndots:5 a pod tries the search domains first, so a wildcard record there captures every outside name.
  const expectedInSearch = onHost[uniqueName]?.length ? undefined : [];
  const queries = [
    { name: uniqueName },
    ...(sharesUpstreams && stableAddresses.length > 0 ? [{ name: STABLE_NAME, expected: stableAddresses }] : []),
    ...listSearchNames(node, uniqueName).map((name) => ({ name, expected: expectedInSearch })),
  ];
  return queries.filter(({ name }) => name in onHost);
}
