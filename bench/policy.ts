import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { POLICY } from "../src/blueprint/plugins/mesh/policy-names.ts";
import { getQualifiedName } from "../src/policy/model.ts";
import { getPodPath, getPoliciesPath, PolicyFixture } from "../test/lab/policy/fixture.ts";
import { computeMedian, type Measurement, measureSeconds } from "./measure.ts";
import { WORKLOAD_PORT, workloadNamespaces, workloadPods, workloadPolicies } from "./policy-crowd.ts";

const [CLIENT, SERVER] = ["team-0/app-0-0", "team-0/app-1-0"];
/** No policy names it. */
const UNNAMED_PORT = 999;
const [CHANGES, ROUNDS, CONNECTIONS] = [20, 9, 3000];

/** What a new connection costs, in microseconds, under 1,000 policies and under none; both with 10,000 pods. */
export default async function policy(): Promise<Measurement> {
  const fixture = await PolicyFixture.start();
  try {
    const node = fixture.node("a");
    await fixture.node("b").stopAgent();
    await populate(fixture);
    await restartAgent(fixture, "/none.nft");
    await pLimit(16).map(workloadPolicies, (policy) => fixture.api.kube.create(getPoliciesPath(policy), policy));
    const peakDuringCreate = node.readAgentPeakMemory();
    const startSeconds = await restartAgent(fixture, "/all.nft");
    const changeMs = await timeChanges(fixture);
    const agentMegabytes = Math.max(peakDuringCreate, node.readAgentPeakMemory());
    await node.stopAgent();
    return { ...(await compareRates(fixture)), changeMs, agentMegabytes, startSeconds };
  } finally {
    await fixture.stop();
  }
}

async function populate(fixture: PolicyFixture): Promise<void> {
  const { kube } = fixture.api;
  await pLimit(16).map(workloadNamespaces, ({ name, labels }) => fixture.namespace(name, labels));
  const isLocal = ({ node }: { node: string }): boolean => node === "a";
  await pLimit(4).map(workloadPods.filter(isLocal), ({ node, labels, ports, ...pod }) =>
    fixture.addPod(getQualifiedName(pod), { node, labels, ports }),
  );
  await fixture.node("a").stopAgent();
  const remote = workloadPods.filter((pod) => !isLocal(pod));
  await pLimit(32).map(remote, async ({ namespace, name, labels, node, ports, addresses }) => {
    const spec = { nodeName: node, containers: [{ name: "main", image: "none", ports }] };
    await kube.create(`/api/v1/namespaces/${namespace}/pods`, { metadata: { name, labels }, spec });
    const status = { phase: "Running", podIP: addresses[0], podIPs: addresses.map((ip) => ({ ip })) };
    await kube.patch(`${getPodPath(`${namespace}/${name}`)}/status`, { status });
  });
}

/** Times a start from nothing until traffic flows, and keeps a copy of the rules. */
async function restartAgent(fixture: PolicyFixture, copy: string): Promise<number> {
  const node = fixture.node("a");
  await node.stopAgent();
  await node.run(["rm", "--force", POLICY.ruleset]);
  await node.run(["nft", "flush ruleset"]);
  node.startAgent();
  const probe = { host: "node:a", address: fixture.address(SERVER, 4), protocol: "TCP", port: 80 } as const;
  const isReachableFromNode = async (): Promise<boolean> =>
    (await fixture.prober.probe([probe])).every(({ responded }) => responded);
  const seconds = await measureSeconds(() => waitUntil(isReachableFromNode));
  await node.run(["cp", POLICY.ruleset, copy]);
  return seconds;
}

/** From sending a changed policy to the API until a packet that only the new version allows is responded. */
async function timeChanges(fixture: PolicyFixture): Promise<{ median: number; worst: number }> {
  const times: number[] = [];
  for (let port = 1; port <= CHANGES; port++) {
    const ports = [{ protocol: "SCTP", port }];
    const change = {
      apiVersion: "networking.k8s.io/v1",
      kind: "NetworkPolicy",
      metadata: { name: "changing", namespace: "team-0" },
      spec: { podSelector: {}, ingress: [{ ports }], egress: [{ ports }] },
    };
    times.push(
      1000 *
        (await measureSeconds(() =>
          Promise.all([fixture.api.kube.apply(change), waitUntil(() => isOpen(fixture, port))]),
        )),
    );
    await sleep(100);
  }
  return { median: computeMedian(times), worst: Math.max(...times) };
}

/** The two rulesets alternate, so that background load affects both. */
async function compareRates(fixture: PolicyFixture): Promise<Measurement> {
  const costs = { all: [] as number[], none: [] as number[] };
  const call = {
    host: CLIENT,
    receiver: SERVER,
    address: fixture.address(SERVER, 4),
    port: WORKLOAD_PORT,
    count: CONNECTIONS,
  };
  for (let round = 0; round < ROUNDS; round++) {
    for (const name of ["all", "none"] as const) {
      await fixture.node("a").run(["nft", "--file", `/${name}.nft`]);
      if ((await isOpen(fixture, UNNAMED_PORT, 0.1)) !== (name === "none"))
        throw new Error(`the rules "${name}" do not hold`);
      // Or a connection could reuse the entry of an earlier one.
      await fixture.node("a").run(["conntrack", "--flush"]);
      costs[name].push(1e6 / (await fixture.prober.call<number>("rate", call)));
    }
  }
  return { ours: computeMedian(costs.all), baseline: computeMedian(costs.none), unit: "µs" };
}

async function isOpen(fixture: PolicyFixture, port: number, idleTimeoutSeconds = 0.004): Promise<boolean> {
  const [outcome] = await fixture.prober.probe(
    [{ host: CLIENT, address: fixture.address(SERVER, 4), protocol: "SCTP", port }],
    idleTimeoutSeconds,
  );
  return outcome?.responded ?? false;
}

async function waitUntil(condition: () => Promise<boolean>): Promise<void> {
  const deadline = AbortSignal.timeout(60_000);
  while (!(await condition())) deadline.throwIfAborted();
}
