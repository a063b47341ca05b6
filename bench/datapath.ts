import { availableParallelism } from "node:os";
import { execa } from "execa";
import { waitForVerdict } from "../test/lab/mesh/traffic.ts";
import { PolicyFixture } from "../test/lab/policy/fixture.ts";
import { launchProcess } from "../test/lab/policy/fixture-node.ts";
import { type ApiServer, startApiServer, stopProcess } from "../test/lab/support/api-server.ts";
import { buildManualDatapath, type PodPair } from "./baseline/datapath.ts";
import { computeMedian, type Measurement } from "./measure.ts";

const MTUS = { vxlan: 1450, "host-gw": 1500, wireguard: 1440 };
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 9);

interface Sample {
  secondsPerGigabit: number;
  roundTripMicroseconds: number;
}

type Round = Record<"ours" | "baseline" | "tracking", Sample>;

/**
 * One TCP stream, and one-byte TCP round trips, between pods on two nodes. `ours` has the agent's masquerading and a
 * NetworkPolicy on the server. The result is the worst of all backends and both measures. `floor` is the ratio that
 * connection tracking alone leaves.
 */
export default async function benchmarkDatapath(): Promise<Measurement> {
  const api = await startApiServer();
  const results: Record<string, Record<"ours" | "baseline" | "ratio" | "floor", number>> = {};
  try {
    for (const [backend, mtu] of Object.entries(MTUS)) {
      const rounds = await measureRounds(api, backend, mtu);
      for (const measure of ["secondsPerGigabit", "roundTripMicroseconds"] as const) {
        results[`${backend} ${measure}`] = {
          ours: computeMedian(rounds.map(({ ours }) => ours[measure])),
          baseline: computeMedian(rounds.map(({ baseline }) => baseline[measure])),
          // Round by round, so that a temporary slowdown of the machine affects both sides.
          ratio: computeMedian(rounds.map(({ ours, baseline }) => baseline[measure] / ours[measure])),
          floor: computeMedian(rounds.map(({ tracking, baseline }) => baseline[measure] / tracking[measure])),
        };
      }
    }
  } finally {
    await api.stop();
  }
  const [worst, metrics] = Object.entries(results).reduce((a, b) => (b[1].ratio < a[1].ratio ? b : a));
  return { ...metrics, worst, results };
}

async function measureRounds(api: ApiServer, backend: string, mtu: number): Promise<Round[]> {
  const fixture = await PolicyFixture.start({ api, families: [4], network: { backend } });
  const cleanUps: (() => Promise<unknown>)[] = [() => fixture.stop()];
  try {
    const ours = await createPairWithPolicy(fixture);
    const baseline = await buildManualDatapath(backend, mtu, fixture.node("a"));
    const servers = [ours, baseline].map(({ server }) =>
      launchProcess(buildQperfCommand(server.pid, availableParallelism() - 1)),
    );
    cleanUps.unshift(() => Promise.all([...servers.map(stopProcess), baseline.stop()]));
    const rounds = [];
    for (let round = 0; round < ROUNDS; round++) {
      const pair =
        round % 2 === 0
          ? { ours: await measureSample(ours), baseline: await measureSample(baseline) }
          : { baseline: await measureSample(baseline), ours: await measureSample(ours) };
      rounds.push({ ...pair, tracking: await baseline.withConntrack(() => measureSample(baseline)) });
    }
    return rounds;
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
  }
}

async function createPairWithPolicy(fixture: PolicyFixture): Promise<PodPair> {
  const [client, server] = await Promise.all([
    fixture.addPod("default/client", { node: "a", labels: { app: "client" } }),
    fixture.addPod("default/server", { node: "b" }),
  ]);
  const spec = { podSelector: {}, ingress: [{ from: [{ podSelector: { matchLabels: { app: "client" } } }] }] };
  await fixture.setPolicies([{ metadata: { name: "from-client", namespace: "default" }, spec }]);
  await waitForVerdict(fixture, "open", client.name, server.name);
  await waitForVerdict(fixture, "closed", server.name, client.name);
  return { client: client.holder, server: server.holder, serverAddress: server.addresses[0] ?? "" };
}

function buildQperfCommand(pid: number | undefined, cpu: number): string[] {
  return ["nsenter", `--net=/proc/${pid}/ns/net`, "taskset", "--cpu-list", String(cpu), "qperf"];
}

async function measureSample({ client, serverAddress }: PodPair): Promise<Sample> {
  const [executable = "", ...enter] = buildQperfCommand(client.pid, 0);
  const options = ["--time", "1", "--unify_units", "--precision", "6"];
  const { stdout } = await execa(executable, [...enter, serverAddress, ...options, "tcp_bw", "tcp_lat"]);
  const read = (pattern: RegExp): number => {
    const value = Number(pattern.exec(stdout)?.[1]);
    if (!(value > 0)) throw new Error(`qperf printed: ${stdout}`);
    return value;
  };
  // qperf's latency is half of a round trip.
  return {
    secondsPerGigabit: 1e9 / (8 * read(/bw\s+=\s+(\S+) bytes\/sec/)),
    roundTripMicroseconds: (2 * read(/latency\s+=\s+(\S+) ns/)) / 1000,
  };
}
