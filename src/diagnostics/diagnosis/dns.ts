import { partition, uniq } from "es-toolkit";
import { formatList } from "../format.ts";
import type { Result } from "../types.ts";
import { type Explanation, type Facts, listSources, listTargets, type Rule } from "./rule.ts";

const CHECK_SERVERS =
  "Check that DNS pods are ready (`kubectl -n kube-system get pods -l k8s-app=kube-dns`), their logs and Corefile";

const hasResponse = ({ answers }: Result): boolean => answers !== undefined;
const hasWrongAddress = ({ answers = [] }: Result): boolean => answers.length > 0;

/** The nodes of the DNS servers that failed or, if only the Service was queried, the clients' nodes. */
function listFaultyNodes(failures: Result[]): string[] {
  const servers = listTargets(failures);
  return servers.length > 0 ? servers : listSources(failures);
}

export const explainDns: Rule = (facts) => {
  const internal = facts.failures.filter(({ kind }) => kind === "dns" || kind === "dns-server");
  if (internal.length > 0) return [explainClusterNames(facts, internal)];
  const external = facts.failures.filter(({ kind }) => kind === "dns-external");
  const [captured, others] = partition(external, (failure) => failure.expected?.length === 0 && hasResponse(failure));
  return [
    ...(captured.length > 0 ? [explainWildcardSearch(facts, captured)] : []),
    ...(others.length > 0 ? [explainExternalNames(others)] : []),
  ];
};

function explainClusterNames({ results }: Facts, failures: Result[]): Explanation {
  const nodes = listFaultyNodes(failures);
  const isClusterWide = !results.some(({ kind, status }) => kind === "dns" && status === "passed");
  const describeFailure = (): string => {
    const wrong = failures.find(hasWrongAddress);
    if (wrong) return `${formatList(nodes)}: a cluster name resolves to the wrong address: ${wrong.detail}`;
    if (listTargets(failures).length > 0)
      return `${formatList(nodes)}: the DNS server there does not resolve the cluster's names`;
    const subject = isClusterWide
      ? "Cluster names do not resolve on any node"
      : `${formatList(nodes)}: cluster names do not resolve`;
    return `${subject}, although other Services work`;
  };
  return {
    cause: "dns",
    nodes,
    message: describeFailure(),
    fix: failures.every(hasResponse)
      ? `${CHECK_SERVERS}. Look for a hosts or rewrite entry, and for errors in watching the API.`
      : `${CHECK_SERVERS}, and that no policy or firewall drops port 53.`,
    shownBy: failures.toSorted((a, b) => Number(Boolean(b.to)) - Number(Boolean(a.to))),
    explains: ({ kind }) => kind === "dns-external",
  };
}

function explainExternalNames(failures: Result[]): Explanation {
  const nodes = listFaultyNodes(failures);
  const isMismatch = failures.every(hasResponse);
  const reason = isMismatch ? failures[0]?.detail : "queries to the upstream servers fail";
  return {
    cause: "dns",
    nodes,
    message: `${formatList(nodes)}: pods do not resolve outside names as their hosts do: ${reason}`,
    fix: `Check the Corefile's forward line, or dns.upstreams${isMismatch ? "" : ", and that pods there can reach those servers on port 53"}. DNS pods read their host's resolv.conf only when they start.`,
    shownBy: failures,
  };
}

function explainWildcardSearch({ byName }: Facts, failures: Result[]): Explanation {
  const nodes = listSources(failures);
  const configs = nodes.flatMap((name) => byName.get(name)?.health?.podResolver ?? []);
  const domains = configs
    .flatMap(({ searchDomains }) => searchDomains)
    .filter((domain) => failures.some(({ name }) => name?.endsWith(`.example.com.${domain}.`)));
  return {
    cause: "dns",
    nodes,
    message: `${formatList(nodes)}: the search domain ${formatList(uniq(domains))} has a wildcard record, so pods resolve outside names to ${failures[0]?.answers?.[0]}`,
    fix: `Remove the domain from ${formatList(uniq(configs.map(({ path }) => path)))} and recreate the pods, or delete the wildcard record.`,
    shownBy: failures,
  };
}
