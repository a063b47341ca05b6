import { execFileSync } from "node:child_process";
import { mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { computeMedian, type Measurement } from "./measure.ts";

const ROUNDS = 31;
const CLI = fileURLToPath(new URL("../dist/hawser.cjs", import.meta.url));
const CLUSTER = `name: bench
ssh: { user: ops }
nodes:
  - { name: cp-1, address: 198.51.100.11, roles: [control-plane] }
  - { name: w-1, address: 198.51.100.21, labels: { zone: a } }
  - { name: w-2, address: 198.51.100.22, labels: { zone: b } }
`;

function measureRunMs(args: string[]): number {
  const start = performance.now();
  // NODE_EXTRA_CA_CERTS or NODE_OPTIONS can triple the time of `node -e 0`, which would inflate the ratio.
  execFileSync(process.execPath, args, { env: {} });
  return performance.now() - start;
}

/** The slower of `--help` and `validate` against `node -e 0`, interleaved so that load affects all three equally. */
export default async function benchmarkStartup(): Promise<Measurement> {
  using directory = mkdtempDisposableSync(join(tmpdir(), "hawser-bench-"));
  const file = join(directory.path, "cluster.yaml");
  writeFileSync(file, CLUSTER);
  const rounds = Array.from({ length: ROUNDS }, () => ({
    node: measureRunMs(["-e", "0"]),
    help: measureRunMs([CLI, "--help"]),
    validate: measureRunMs([CLI, "validate", "-f", file]),
  }));
  const help = computeMedian(rounds.map((round) => round.help));
  const validate = computeMedian(rounds.map((round) => round.validate));
  const baseline = computeMedian(rounds.map((round) => round.node));
  return { ours: Math.max(help, validate), baseline, unit: "ms", help, validate };
}
