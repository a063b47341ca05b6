import { parseSpec, render } from "../src/index.ts";
import { computeMedian, type Measurement } from "./measure.ts";

const ROUNDS = 5;
const [SMALL, LARGE] = [500, 5000];
const ALLOWED_GROWTH = 12;

export const getNodeAddress = (n: number): string => `198.18.${n >> 7}.${(n & 127) + 1}`;

export function buildClusterFile(size: number): string {
  const nodes = Array.from({ length: size }, (_, n) => {
    const role = n < 3 ? "control-plane" : "worker";
    return `  - { name: node-${n}, address: ${getNodeAddress(n)}, roles: [${role}], labels: { rack: r${n >> 5} } }\n`;
  });
  return `name: bench\nnetwork: { podCidrs: [10.128.0.0/9] }\nnodes:\n${nodes.join("")}`;
}

/** All that `hawser render` does once it has started. */
function measureRenderMs(text: string): number {
  const start = performance.now();
  JSON.stringify(render(parseSpec(text)), null, 2);
  return performance.now() - start;
}

/** 5,000 nodes against 12 times 500. The process is warm, since start-up and compilation would inflate the ratio. */
export default async function benchmarkRender(): Promise<Measurement> {
  const [smallFile, largeFile] = [buildClusterFile(SMALL), buildClusterFile(LARGE)];
  measureRenderMs(largeFile);
  const rounds = Array.from({ length: ROUNDS }, () => ({
    small: computeMedian(Array.from({ length: 3 }, () => measureRenderMs(smallFile))),
    large: measureRenderMs(largeFile),
  }));
  const [small, large] = [
    computeMedian(rounds.map(({ small }) => small)),
    computeMedian(rounds.map(({ large }) => large)),
  ];
  const peakMegabytes = Math.round(process.resourceUsage().maxRSS / 1024);
  return { ours: large, baseline: ALLOWED_GROWTH * small, unit: "ms", small, growth: large / small, peakMegabytes };
}
