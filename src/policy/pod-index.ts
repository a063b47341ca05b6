import type { Namespace, Pod, PodPeer, Policy } from "./model.ts";
import { matchesSelector, type Selector } from "./selector.ts";
import { reachesNamespace } from "./semantics.ts";

/** Finds the pods that a selector matches without evaluating each policy on each pod. */
export class PodIndex {
  private readonly byNamespace: Map<string, Pod[]>;
  private readonly byLabel = new Map<string, Map<string | undefined, Pod[]>>();
  readonly pods: readonly Pod[];
  private readonly namespaces: ReadonlyMap<string, Namespace>;

  constructor(pods: readonly Pod[], namespaces: ReadonlyMap<string, Namespace>) {
    this.pods = pods;
    this.namespaces = namespaces;
    this.byNamespace = Map.groupBy(pods, (pod) => pod.namespace);
  }

  findPods(policy: Policy, peer: PodPeer): Pod[] {
    if (!peer.namespaces && !this.byNamespace.has(policy.namespace)) return [];
    const candidates = peer.namespaces ? [...this.namespaces.values()] : [this.namespaces.get(policy.namespace)];
    const matchedNamespaces = new Set<string>();
    for (const namespace of candidates) {
      if (namespace && reachesNamespace(policy, peer, namespace)) matchedNamespaces.add(namespace.name);
    }
    const namespaceCandidates = [...matchedNamespaces].map((name) => this.byNamespace.get(name) ?? []);
    const shortest = [namespaceCandidates, ...this.listLabelCandidates(peer.pods)].reduce((a, b) =>
      countPods(b) < countPods(a) ? b : a,
    );
    return shortest.flatMap((pods) =>
      pods.filter((pod) => matchedNamespaces.has(pod.namespace) && matchesSelector(peer.pods, pod.labels)),
    );
  }

  /** For each requirement that lists values, the pods that have one of them. */
  private listLabelCandidates(selector: Selector): Pod[][][] {
    return selector
      .filter(({ operator }) => operator === "In")
      .map(({ key, values }) => {
        const byValue = this.byLabel.get(key) ?? Map.groupBy(this.pods, (pod) => pod.labels[key]);
        this.byLabel.set(key, byValue);
        return [...new Set(values)].map((value) => byValue.get(value) ?? []);
      });
  }
}

function countPods(lists: Pod[][]): number {
  return lists.reduce((sum, list) => sum + list.length, 0);
}
