import { type Direction, NAMESPACE_NAME, type Pod, type PolicyObject } from "../../policy/model.ts";
import { type Connection, type Endpoint, getSelectablePod } from "../../policy/semantics.ts";
import { ADDRESS_BITS, getFamily } from "../../util/address.ts";

export interface Remedy extends PolicyObject {
  apiVersion: "networking.k8s.io/v1";
  kind: "NetworkPolicy";
}

/** Labels that change with a rollout, or from one replica or run to the next. */
const VOLATILE_LABEL_PATTERN =
  /^(pod-template-(hash|generation)|controller-revision-hash|(.*\/)?(controller-uid|pod-name|pod-index|job-completion-index))$/;

/** A policy that allows the connection in `direction`. It selects both endpoints by their stable labels. */
export function buildRemedy({ from, to, protocol, port }: Connection, direction: Direction): Remedy[] {
  const [subject, other] = direction === "ingress" ? [getSelectablePod(to), from] : [getSelectablePod(from), to];
  if (!subject) return [];
  const [peers, ports] = [[buildPeer(other)], [{ protocol, port }]];
  const rules = direction === "ingress" ? { ingress: [{ from: peers, ports }] } : { egress: [{ to: peers, ports }] };
  const otherName = getSelectablePod(other)?.name ?? other.node ?? other.address?.replace(/[.:]+/g, "-");
  const name = `${subject.name.slice(0, 100)}-${direction === "ingress" ? "from" : "to"}-${otherName?.slice(0, 100)}-${port}`;
  return [
    {
      apiVersion: "networking.k8s.io/v1",
      kind: "NetworkPolicy",
      metadata: { name: name.replace(/[.-]+/g, "-"), namespace: subject.namespace },
      spec: {
        podSelector: buildSelector(subject),
        policyTypes: [direction === "ingress" ? "Ingress" : "Egress"],
        ...rules,
      },
    },
  ];
}

function buildPeer(endpoint: Endpoint): object {
  const pod = getSelectablePod(endpoint);
  const { address = "" } = endpoint;
  if (!pod) return { ipBlock: { cidr: `${address}/${ADDRESS_BITS[getFamily(address)]}` } };
  return { namespaceSelector: { matchLabels: { [NAMESPACE_NAME]: pod.namespace } }, podSelector: buildSelector(pod) };
}

export function buildSelector({ labels }: Pod): { matchLabels?: Record<string, string> } {
  const stableLabels = Object.entries(labels).filter(([key]) => !VOLATILE_LABEL_PATTERN.test(key));
  return stableLabels.length > 0 ? { matchLabels: Object.fromEntries(stableLabels) } : {};
}
