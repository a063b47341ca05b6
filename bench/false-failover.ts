import { mkdir, mkdtempDisposable, readFile, writeFile } from "node:fs/promises";
import { availableParallelism, loadavg, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { mean, range } from "es-toolkit";
import { execa } from "execa";
import { formatInstances, getTrackFileName } from "../src/agent/controllers/floating-addresses/keepalived-config.ts";
import {
  formatKeepalivedConfig,
  listKeepalivedArguments,
} from "../src/blueprint/components/floating-addresses/keepalived.ts";
import { ensureBaseFilesystem } from "../src/lab/base.ts";
import { formatDefaultInstance } from "./baseline/keepalived.ts";
import type { Measurement } from "./measure.ts";

const NODES = ["192.0.2.11", "192.0.2.12", "192.0.2.13"];
const ADDRESSES = range(10).map((index) => `192.0.2.${200 + index}`);
const BASELINE_ADDRESS = "192.0.2.99";
const SETTLE_MS = 15_000;
const SAMPLE_INTERVAL_MS = 10_000;

/** Runs in new network, mount and PID namespaces, so that nothing outlives it. Each node's `/run` is its directory. */
const SCRIPT = `
base=$1 directory=$2; shift 2
mount -t tmpfs none /run
mount --rbind /dev "$base/dev"; mount -t proc proc "$base/proc"
ip link add switch up type bridge
for node in ${NODES.join(" ")}; do
  ip netns add $node
  ip link add name $node up master switch type veth peer name eth0 netns $node
  printf 'link set lo up\\nlink set eth0 up\\naddress add %s/24 dev eth0\\n' $node | ip -netns $node -batch -
  ip netns exec $node sh -ec 'mount --bind "$1" "$2/run"; shift; exec chroot "$@"' sh "$directory/$node" "$base" \\
    keepalived "$@" --log-console --no-syslog >"$directory/$node/log" 2>&1 &
done
cat`;

async function writeNodeFiles(directory: string, node: string): Promise<void> {
  const peers = NODES.filter((other) => other !== node);
  const instances = ADDRESSES.map((address) => ({ address, service: "default/web", peers }));
  await mkdir(join(directory, "instances"), { recursive: true });
  const files = {
    "keepalived.conf": formatKeepalivedConfig("/run/instances"),
    "instances/ours.conf": formatInstances({ interface: "eth0", addresses: [node] }, instances, "/run/instances"),
    "instances/baseline.conf": formatDefaultInstance(BASELINE_ADDRESS, 100 + NODES.indexOf(node)),
    ...Object.fromEntries(instances.map((instance) => [`instances/${getTrackFileName(instance)}`, "0\n"])),
  };
  for (const [name, content] of Object.entries(files)) await writeFile(join(directory, name), content);
}

async function countTakeovers(directory: string): Promise<{ ours: number; baseline: number }> {
  const logs = await Promise.all(NODES.map((node) => readFile(join(directory, node, "log"), "utf8")));
  const names = [...logs.join("").matchAll(/\((\S+)\) Entering MASTER STATE/g)].map(([, name = ""]) => name);
  const ours = names.filter((name) => ADDRESSES.includes(name)).length;
  return { ours, baseline: names.length - ours };
}

/**
 * Takeovers while no node has failed: Hawser's keepalived configuration in three network namespaces, for `MINUTES`,
 * beside `LOAD` busy processes.
 */
export default async function benchmarkFalseFailover(): Promise<Measurement> {
  const minutes = Number(process.env.MINUTES ?? 10);
  const busyProcessCount = Number(process.env.LOAD ?? 4 * availableParallelism());
  const base = await ensureBaseFilesystem(console.error);
  await using directory = await mkdtempDisposable(join(tmpdir(), "hawser-bench-"));
  for (const node of NODES) await writeNodeFiles(join(directory.path, node), node);
  const namespaces = ["--net", "--mount", "--pid", "--kill-child"];
  const args = [base, directory.path, ...listKeepalivedArguments("/run/keepalived.conf", "/run")];
  const nodes = execa("unshare", [...namespaces, "sh", "-ec", SCRIPT, "sh", ...args], {
    reject: false,
    stderr: "inherit",
  });
  const busyProcesses = range(busyProcessCount).map(() =>
    execa("sh", ["-c", "while :; do :; done"], { reject: false }),
  );
  try {
    await sleep(SETTLE_MS);
    const before = await countTakeovers(directory.path);
    if (before.ours < ADDRESSES.length) throw new Error(`only ${before.ours} addresses have a holder`);
    const loads: number[] = [];
    for (const _ of range(Math.ceil((minutes * 60_000) / SAMPLE_INTERVAL_MS))) {
      await sleep(SAMPLE_INTERVAL_MS);
      loads.push(loadavg()[0] ?? 0);
    }
    const after = await countTakeovers(directory.path);
    const [ours, baseline] = [after.ours - before.ours, after.baseline - before.baseline];
    const loadAverage = { min: Math.min(...loads), mean: mean(loads), max: Math.max(...loads) };
    return { ours, baseline, ratio: (baseline + 1) / (ours + 1), unit: "takeovers", minutes, loadAverage };
  } finally {
    for (const busyProcess of busyProcesses) busyProcess.kill();
    nodes.stdin.end();
    await nodes;
  }
}
