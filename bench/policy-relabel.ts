import { readFileSync } from "node:fs";
import { addSentinel, enforcePolicies, waitForAgents } from "../test/lab/policy/barrier.ts";
import { getPodPath, PolicyFixture } from "../test/lab/policy/fixture.ts";
import type { Measurement } from "./measure.ts";

const RELABEL_COUNT = 100;
const TICKS_PER_SECOND = 100;

/** The agent's CPU seconds for relabelling a pod, beside a policy of 50 ipBlocks and 300 overlapping ranges and without it. */
export default async function measureRelabels(): Promise<Measurement> {
  const fixture = await PolicyFixture.start();
  try {
    for (const node of ["a", "b"]) await addSentinel(fixture, node);
    for (const namespace of ["large", "other"]) {
      await fixture.namespace(namespace);
      await fixture.addPod(`${namespace}/pod`, { node: "a" });
    }
    const from = Array.from({ length: 50 }, (_, index) => ({ ipBlock: { cidr: `172.16.${2 * index}.0/24` } }));
    const ports = Array.from({ length: 300 }, (_, index) => ({ port: 1000 + index, endPort: 20000 + index }));
    const policy = {
      metadata: { name: "large", namespace: "large" },
      spec: { podSelector: {}, ingress: [{ from, ports }] },
    };
    await relabel(fixture);
    const baseline = await relabel(fixture);
    await enforcePolicies(fixture, [policy]);
    return { ours: await relabel(fixture), baseline, unit: "CPU seconds" };
  } finally {
    await fixture.stop();
  }
}

async function relabel(fixture: PolicyFixture): Promise<number> {
  const before = readCpuSeconds(fixture);
  for (let count = 0; count < RELABEL_COUNT; count++) {
    await fixture.api.kube.patch(getPodPath("other/pod"), { metadata: { labels: { count: `${count}` } } });
    await waitForAgents(fixture);
  }
  return (readCpuSeconds(fixture) - before) / RELABEL_COUNT;
}

/** With that of the `nft` processes that it has waited for. */
function readCpuSeconds(fixture: PolicyFixture): number {
  const fields = readFileSync(`/proc/${fixture.node("a").agent?.pid}/stat`, "utf8").split(" ");
  return fields.slice(13, 17).reduce((sum, ticks) => sum + Number(ticks), 0) / TICKS_PER_SECOND;
}
