import { beforeAll, expect, it } from "vitest";
import { packagesBundle } from "../../../src/lab/index.ts";
import { useHosts, waitUntil } from "../support/cluster.ts";
import { type Operation, runUnderFault, sampleRounds } from "../support/survival.ts";

const [OLD, NEW] = ["1.33.4", "1.34.3"];

/** Repeats a cluster's lifecycle, with a fault in each operation. */
export async function testLifecycleUnderFaults({
  seed,
  rounds,
  controlPlanes,
}: {
  seed: number;
  rounds: number;
  controlPlanes: 1 | 3;
}) {
  const core = [...["cp-1", "cp-2", "cp-3"].slice(0, controlPlanes), "w-1"];
  const cluster = useHosts({ controlPlanes, workers: 2, kubernetes: OLD });
  const bundles: Record<string, string> = {};
  let allNodes: { name: string }[] = [];
  beforeAll(async () => {
    for (const version of [OLD, NEW]) bundles[version] = await packagesBundle(version);
    cluster.edit((file) => (allNodes = file.nodes));
  });

  const setNodes = (names: string[]) =>
    cluster.edit((file) => Object.assign(file, { nodes: allNodes.filter(({ name }) => names.includes(name)) }));
  const setVersion = (version: string) =>
    cluster.edit((file) => [
      Object.assign(file.kubernetes, { version }),
      Object.assign(file.artifacts, { bundle: bundles[version] }),
    ]);

  async function prepareUp(hosts: string[], ...flags: string[]): Promise<Operation> {
    setNodes(hosts);
    const { changes } = await cluster.json(["plan", ...flags]);
    return { args: ["up", ...flags], hosts, steps: new Set(changes.map(({ step }) => step)).size, writes: true };
  }

  const buildMarker = (name: string) => ({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name, namespace: "default" },
  });

  /** Each prepares an operation, and may return a further assertion. */
  const operations: [string, (round: number) => Promise<Operation & { verify?: () => Promise<unknown> }>][] = [
    [
      "create",
      async () => {
        await cluster.json(["down", "lab", "--yes", "--no-snapshot"]);
        setVersion(OLD);
        return { ...(await prepareUp(core)), writes: false };
      },
    ],
    ["add a worker", () => prepareUp([...core, "w-2"])],
    ["remove a worker", () => prepareUp(core, "--remove", "w-2")],
    [
      "restore",
      async (round) => {
        const archive = `${cluster.lab.dir}/backup-${round}.tar`;
        const before = buildMarker(`before-${round}`);
        await cluster.kube.apply(before);
        await cluster.json(["backup", "-o", archive]);
        const after = buildMarker(`after-${round}`);
        await cluster.kube.apply(after);
        const verify = async () => {
          expect(await cluster.kube.read(before)).toBeDefined();
          // A restore that a fault stopped before it committed has changed no data. A second one must then work.
          if (await cluster.kube.read(after)) await cluster.json(["restore", archive, "--yes"]);
          expect(await waitUntil("the API", () => cluster.kube.read(after))).toBeUndefined();
        };
        return { args: ["restore", archive], hosts: core, steps: 25, writes: false, verify };
      },
    ],
    ["remove a control plane", () => prepareUp(["cp-1", "cp-2", "w-1"], "--remove", "cp-3")],
    ["add a control plane", () => prepareUp(core)],
    ["upgrade", async () => setVersion(NEW) && prepareUp(core)],
  ];
  const lifecycle = operations.filter(([name]) => controlPlanes > 1 || !name.includes("control plane"));

  for (const [round, sample] of (await sampleRounds(seed, rounds)).entries()) {
    const [name, prepare] = lifecycle[round % lifecycle.length];
    it(`seed ${seed}, round ${round + 1}: ${name}`, { timeout: 900_000 }, async () => {
      const operation = await prepare(round);
      console.info(await runUnderFault(cluster, operation, sample));
      await operation.verify?.();
    });
  }
  return { cluster, setNewVersion: () => setVersion(NEW) };
}
