import { range } from "es-toolkit";
import pLimit from "p-limit";
import { MESH } from "../src/blueprint/plugins/mesh/names.ts";
import { PATHS } from "../src/protocol/paths.ts";
import { getAddressAt, getSubnetAt } from "../src/util/address.ts";
import { waitFor } from "../src/util/wait.ts";
import { PolicyFixture } from "../test/lab/policy/fixture.ts";
import { computeMedian, type Measurement, measureSeconds } from "./measure.ts";

const PODS = "10.0.0.0/11";
const [SMALL_NODE_COUNT, LARGE_NODE_COUNT, JOIN_COUNT] = [500, 5000, 5];

/** An agent's start with 5,000 Nodes in the API, until it has a route to each, against ten times that with 500. */
export default async function benchmarkAgentNodes(): Promise<Measurement> {
  const fixture = await PolicyFixture.start({ families: [4], network: { podCidrs: [PODS] } });
  try {
    await fixture.node("b").stopAgent();
    await waitForRoutes(fixture, 2);
    const smallSeconds = await timeStart(fixture, 2, SMALL_NODE_COUNT);
    const largeSeconds = await timeStart(fixture, SMALL_NODE_COUNT, LARGE_NODE_COUNT);
    const joins: number[] = [];
    for (const index of range(LARGE_NODE_COUNT, LARGE_NODE_COUNT + JOIN_COUNT)) {
      joins.push(await measureSeconds(() => addNode(fixture, index).then(() => waitForRoutes(fixture, index + 1))));
    }
    const agentMegabytes = fixture.node("a").readAgentPeakMemory();
    return {
      ours: largeSeconds,
      baseline: (smallSeconds * LARGE_NODE_COUNT) / SMALL_NODE_COUNT,
      unit: "s",
      joinSeconds: computeMedian(joins),
      agentMegabytes,
    };
  } finally {
    await fixture.stop();
  }
}

async function timeStart(fixture: PolicyFixture, currentCount: number, desiredCount: number): Promise<number> {
  const node = fixture.node("a");
  await node.stopAgent();
  await pLimit(32).map(range(currentCount, desiredCount), (index) => addNode(fixture, index));
  await node.run(["ip", "link", "delete", MESH.vxlan]);
  await node.run(["rm", "--force", PATHS.members]);
  node.startAgent();
  return measureSeconds(() => waitForRoutes(fixture, desiredCount));
}

function waitForRoutes(fixture: PolicyFixture, nodeCount: number): Promise<void> {
  return waitFor(`routes to ${nodeCount - 1} peers`, { timeoutSeconds: 120 }, async () => {
    const routes = (await fixture.node("a").run(["ip", "route", "show", "dev", MESH.vxlan])).match(/ via /g)?.length;
    if (routes !== nodeCount - 1) throw new Error(`${routes} routes. The agent logged:\n${fixture.node("a").log}`);
  });
}

/** With a list of images, which is most of a real Node's size. */
function addNode(fixture: PolicyFixture, index: number): Promise<unknown> {
  const images = range(20).map((image) => ({
    names: [`registry.example.org/app-${image}@sha256:${"0".repeat(64)}`, `registry.example.org/app-${image}:1.0`],
    sizeBytes: 1e8,
  }));
  return fixture.api.kube.create("/api/v1/nodes", {
    metadata: { name: `far-${index}` },
    spec: { podCIDRs: [getSubnetAt(PODS, 24, index)] },
    status: { addresses: [{ type: "InternalIP", address: getAddressAt("198.18.0.0/15", index) }], images },
  });
}
