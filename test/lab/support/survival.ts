import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import * as fc from "fast-check";
import { expect } from "vitest";
import { CLI, type TestCluster, waitUntil } from "./cluster.ts";
import { FAULTS } from "./faults.ts";
import { createClients, listLostWrites, startWriter } from "./load.ts";

const RUN_TIMEOUT_MS = 90_000;

/** The random values of each round, reproducible from `seed` and the round's index. */
export function sampleRounds(seed: number, rounds: number) {
  const fraction = fc.noBias(fc.nat(999)).map((n) => n / 1000);
  return fc.sample(fc.record({ fault: fraction, host: fraction, step: fraction, delay: fraction, length: fraction }), {
    seed,
    numRuns: rounds,
  });
}
type RoundSample = Awaited<ReturnType<typeof sampleRounds>>[number];

const pick = <T>(list: T[], fraction: number) => list[Math.floor(fraction * list.length)] as T;

export interface Operation {
  /** The command during which the fault is injected. */
  args: string[];
  /** The hosts that the fault may affect. */
  hosts: string[];
  /** About how many steps it reports. */
  steps: number;
  /** Whether the API takes writes meanwhile, which must then be kept. */
  writes: boolean;
}

/** Runs a command under a fault, removes the fault, and expects one `up` to converge. Returns a summary line. */
export async function runUnderFault(
  cluster: TestCluster,
  { args, hosts, steps, writes }: Operation,
  sample: RoundSample,
) {
  const [name, fault] = pick(Object.entries(FAULTS), sample.fault);
  const controlPlanes = hosts.filter((host) => host.startsWith("cp-"));
  const host = pick(fault.isControlPlaneOnly ? controlPlanes : hosts, sample.host);
  const step = fault.isImmediate ? 0 : Math.floor(sample.step * steps);
  const writer = writes ? startWriter(await createClients(cluster, controlPlanes), `write-${Date.now()}`) : undefined;

  if (writer) await waitUntil("a first write", async () => expect(writer.acknowledged).not.toEqual([]));
  await fault.setUp?.({ cluster, host });
  const cli = execa("node", [CLI, ...args, "--yes", "-f", cluster.lab.clusterFile], {
    reject: false,
    all: true,
    stdin: "ignore",
  });
  let completedSteps = 0;
  const reached = new Promise((resolve) => {
    if (step === 0) resolve(undefined);
    cli.stderr.on("data", (chunk) => {
      completedSteps += String(chunk).split(": done").length - 1;
      if (completedSteps >= step) resolve(undefined);
    });
  });
  await Promise.race([reached.then(() => sleep(sample.delay * 2500)), cli]);
  const context = { cluster, host, cli };
  const removeFault = await fault.inject(context);
  await Promise.race([cli, sleep(2000 + sample.length * 10_000)]);
  await removeFault();
  const interruptTimer = setTimeout(() => cli.kill("SIGINT"), RUN_TIMEOUT_MS);
  const faultedRun = await cli;
  clearTimeout(interruptTimer);
  await fault.cleanUp?.(context);

  const recoveryRun = await cluster.hawser(["up", "--yes", ...(args[0] === "up" ? args.slice(1) : [])]);
  await writer?.stop();
  const summary = `${args.join(" ")}: ${name} (${host}) after step ${step}`;
  const output = `${summary}\n${faultedRun.all}\n--- then ---\n${recoveryRun.all}`;
  expect(recoveryRun.exitCode, output).toBe(0);
  await cluster.connect();
  const check = await cluster.hawser(["check"]);
  expect(check.exitCode, `${output}\n--- check ---\n${check.all}`).toBe(0);
  expect((await cluster.json(["plan"])).changes, output).toEqual([]);
  expect(await waitUntil("the writes", () => listLostWrites(cluster.kube, writer?.acknowledged ?? [])), output).toEqual(
    [],
  );
  await expectNoSecret(cluster, hosts, output + check.all);
  return `${summary}: the run ${faultedRun.exitCode === 0 ? "went through" : "was cut short"}`;
}

async function expectNoSecret(cluster: TestCluster, hosts: string[], output: string) {
  const keys =
    "cat /etc/kubernetes/pki/*.key /etc/kubernetes/pki/etcd/*.key; sed -n 's/.*secret: //p' /etc/kubernetes/pki/encryption.yaml";
  const lines = (await cluster.sh(hosts[0] ?? "", `${keys}; cut -d. -f3 /var/lib/hawser/token`)).split("\n");
  const secrets = lines.filter((line) => line.length > 30 && !line.startsWith("-----"));
  expect(secrets.length).toBeGreaterThan(5);
  const logs = await Promise.all(
    hosts.map((host) => cluster.sh(host, "journalctl -o cat -u 'hawser*' -u kubelet -u ssh; ps -eo args")),
  );
  const allOutput = [output, ...logs].join("\n");
  expect(secrets.filter((secret) => allOutput.includes(secret)).length).toBe(0);
  expect(allOutput).not.toMatch(/PRIVATE KEY|eyJhbGciOi/);
}
