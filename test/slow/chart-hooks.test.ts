/** A chart in the run that creates its cluster, and then hooks that fail or are interrupted. */
import { execa } from "execa";
import { expect, it } from "vitest";
import { BUSYBOX_IMAGE } from "../../src/lab/index.ts";
import { useCluster, waitUntil } from "../lab/support/cluster.ts";
import { runHelm, SHOP_CHART } from "../lab/support/helm.ts";

const cluster = useCluster({ controlPlanes: 1, workers: 1 }, (file) => {
  file.addons = [{ name: "shop", path: SHOP_CHART, values: { image: BUSYBOX_IMAGE } }];
});

const readGreeting = async () => (await cluster.kube.get("/api/v1/namespaces/default/configmaps/shop")).data.greeting;
const readPodVariable = (name: string) => cluster.kubectl(["exec", "deploy/shop", "--", "sh", "-c", `echo "$${name}"`]);
const listStatuses = async () =>
  JSON.parse(await runHelm(cluster.lab.dir, cluster.lab.kubeconfig, ["history", "shop", "--output=json"])).map(
    ({ status }) => status,
  );
const setHookCommand = (...command: string[]) =>
  cluster.edit(({ addons: [addon] }) => {
    const spec = { backoffLimit: 0, template: { spec: { containers: [{ name: "main", command }] } } };
    addon.values.greeting = "changed";
    addon.patches = [{ kind: "Job", name: "migrate", merge: { spec } }];
  });

it("is installed by the first up, after which the plan is empty", async () => {
  expect(await listStatuses()).toEqual(["deployed"]);
  expect(await readPodVariable("GREETING")).toBe("hello");
  expect((await cluster.json(["plan"])).changes).toEqual([]);
});

it("changes no object when its pre-upgrade hook fails", async () => {
  setHookCommand("sh", "-c", "exit 1");
  const { exitCode, stderr } = await cluster.hawser(["up", "--yes"]);
  expect(stderr).toMatch(/shop: helm upgrade failed: .*pre-upgrade hooks failed: .*migrate/);
  expect([exitCode, await readGreeting()]).toEqual([1, "hello"]);
});

it("is upgraded by the next up after one is killed during a hook", async () => {
  const password = await readPodVariable("PASSWORD");
  setHookCommand("sleep", "inf");
  const run = cluster.hawser(["up", "--yes"]);
  await waitUntil("the hook", async () => {
    const job = await cluster.kube.get("/apis/batch/v1/namespaces/default/jobs/migrate");
    expect(job.spec.template.spec.containers[0].command).toEqual(["sleep", "inf"]);
  });
  const helmPids = await listChildPids(run.pid, "helm");
  run.kill("SIGKILL");
  for (const pid of helmPids) process.kill(pid, "SIGKILL");
  await run;
  expect(await listStatuses()).toEqual(["deployed", "failed", "pending-upgrade"]);

  setHookCommand("true");
  await cluster.up();
  expect([await readGreeting(), (await listStatuses()).at(-1)]).toEqual(["changed", "deployed"]);
  const { data } = await cluster.kube.get("/api/v1/namespaces/default/secrets/shop");
  expect(atob(data.password)).toBe(password);
  expect((await cluster.json(["plan"])).changes).toEqual([]);
});

async function listChildPids(parentPid: number, name: string) {
  const { stdout } = await execa("pgrep", ["--parent", String(parentPid), "--exact", name], { lines: true });
  return stdout.map(Number);
}
