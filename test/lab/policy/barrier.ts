/** Tells by a packet when both agents have caught up with the API, so that no test waits on a clock or retries. */
import type { PolicyObject } from "../../../src/policy/model.ts";
import { waitFor } from "../../../src/util/wait.ts";
import { getPodPath, type PolicyFixture } from "./fixture.ts";

const NAMESPACE = "barrier";
let round = 0;

export async function addSentinel(fixture: PolicyFixture, node: string): Promise<void> {
  await fixture.namespace(NAMESPACE);
  await fixture.addPod(`${NAMESPACE}/${node}`, { node });
}

/** Each watch is in order, and both ends check a connection. This one needs the last change to all three watches. */
export async function waitForAgents(fixture: PolicyFixture): Promise<void> {
  const port = ++round;
  const matchLabels = { round: `${round}` };
  const from = [{ podSelector: { matchLabels }, namespaceSelector: { matchLabels } }];
  await Promise.all([
    fixture.namespace(NAMESPACE, matchLabels),
    fixture.api.kube.patch(getPodPath(`${NAMESPACE}/a`), { metadata: { labels: matchLabels } }),
    fixture.api.kube.apply({
      apiVersion: "networking.k8s.io/v1",
      kind: "NetworkPolicy",
      metadata: { name: NAMESPACE, namespace: NAMESPACE },
      spec: { podSelector: {}, ingress: [{ from, ports: [{ protocol: "SCTP", port }] }] },
    }),
  ]);
  const probe = (port: number, family: 4 | 6) =>
    ({ host: `${NAMESPACE}/a`, address: fixture.address(`${NAMESPACE}/b`, family), protocol: "SCTP", port }) as const;
  await waitFor("both agents to catch up", { timeoutSeconds: 60 }, async () => {
    for (let attempt = 0; attempt < 20; attempt++) {
      // The first time, an open port could also mean that there is no policy yet.
      const outcomes = await fixture.prober.probe([probe(port, 4), probe(port, 6), probe(port + 1, 4)], 0.008);
      if (outcomes.map(({ responded }) => responded).join() === "true,true,false") return;
    }
    throw new Error(`no answer. The agents logged:\n${fixture.node("a").log}\n${fixture.node("b").log}`);
  });
}

export async function enforcePolicies(fixture: PolicyFixture, policies: PolicyObject[]): Promise<void> {
  await fixture.setPolicies(policies);
  await waitForAgents(fixture);
}
