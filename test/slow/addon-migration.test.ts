/** Charts that a released Hawser applied as plain objects become Helm releases. */
import { cp, rm } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, it } from "vitest";
import { BUSYBOX_IMAGE, importImage } from "../../src/lab/index.ts";
import { useHosts } from "../lab/support/cluster.ts";
import { runHelm, SHOP_CHART } from "../lab/support/helm.ts";
import { buildRelease } from "../lab/support/release.ts";

const VERSION = "1.34.3";
/** In the first run of this version: `damaged` has lost its Secret, `edited` gets new values and `removed` is removed. */
const NAMES = ["unchanged", "damaged", "edited", "removed"];

const cluster = useHosts({ workers: 1, kubernetes: VERSION });
const before = new Map();
let release = "";

const getPath = (name: string, resource: string) => `/api/v1/namespaces/${name}/${resource}`;
const findAddon = (file, name: string) => file.addons.find((addon) => addon.name === name);

async function readAddon(name: string) {
  const secrets = await Promise.all(
    [name, `${name}-token`].map((key) => cluster.kube.get(getPath(name, `secrets/${key}`))),
  );
  const pods = await cluster.kube.list(getPath(name, `pods?labelSelector=app=${name}`));
  return {
    data: Object.assign({}, ...secrets.map((secret) => secret?.data)),
    pods: pods.map(({ metadata, status }) => [metadata.uid, status.containerStatuses?.[0].restartCount]),
  };
}

beforeAll(async () => {
  release = await buildRelease();
  const lab = await import(join(release, "src/lab/index.ts"));
  const bundle = await lab.packagesBundle(VERSION);
  const runRelease = () =>
    execa("node", [join(release, "dist/cli.js"), "up", "--yes", "-f", cluster.lab.clusterFile], { stdin: "ignore" });
  cluster.edit((file) => {
    delete file.metricsServer;
    file.artifacts = { bundle, images: lab.LAB_IMAGE_SETTINGS };
  });
  await runRelease();
  await cluster.connect();
  await importImage(cluster.lab, BUSYBOX_IMAGE);
  // Only one add-on may define the CRD.
  const withoutDefinition = join(cluster.lab.dir, "chart");
  await cp(SHOP_CHART, withoutDefinition, { recursive: true, filter: (path) => !path.endsWith("crds") });
  cluster.edit((file) => {
    file.addons = NAMES.map((name, index) => ({
      name,
      namespace: name,
      path: index === 0 ? SHOP_CHART : withoutDefinition,
      values: { image: BUSYBOX_IMAGE, banner: "sale" },
    }));
  });
  await runRelease();
  for (const name of NAMES) before.set(name, await readAddon(name));
}, 1_200_000);
afterAll(() => rm(release, { recursive: true, force: true }));

it("plans a restart and a hook only for the add-on that changes, and then nothing", async () => {
  await cluster.kube.remove(getPath("damaged", "secrets/damaged"));
  cluster.edit((file) => {
    findAddon(file, "edited").values.greeting = "changed";
    file.addons.pop();
  });
  const changes = (await cluster.up("--remove-addon", "removed")).changes.filter(({ step }) => step === "addons");
  expect(
    changes.filter(({ action, impact }) => action === "run" || impact === "restart").map(({ target }) => target),
  ).toEqual(["pre-upgrade hook Job.batch/edited/migrate", "Deployment.apps/edited/edited"]);
  expect((await cluster.json(["plan"])).changes).toEqual([]);
});

it("has made a release of each, and deleted the Secrets that the releases replace", async () => {
  const output = await runHelm(cluster.lab.dir, cluster.lab.kubeconfig, ["list", "--all-namespaces", "--output=json"]);
  expect(JSON.parse(output).map(({ name, status }) => `${name} ${status}`)).toEqual([
    "damaged deployed",
    "edited deployed",
    "unchanged deployed",
  ]);
  const secrets = await cluster.kubectl(["-n", "kube-system", "get", "secrets", "-o", "name"]);
  expect(secrets.match(/hawser-release-.*/g)).toEqual(["hawser-release-removed"]);
});

it.each(["unchanged", "damaged"])("has restarted no pod and replaced no password of %s", async (name) => {
  expect(before.get(name)).toMatchObject({ data: { password: expect.any(String) }, pods: [[expect.any(String), 0]] });
  expect(await readAddon(name)).toEqual(before.get(name));
});

it("has retained the passwords of the edited and the removed add-on", async () => {
  const { data } = before.get("edited");
  const url = btoa(atob(data.url).replace(/hello$/, "changed"));
  expect((await readAddon("edited")).data).toEqual({ ...data, url });
  expect((await cluster.kube.get("/apis/batch/v1/namespaces/edited/jobs/migrate")).status.succeeded).toBe(1);
  expect((await readAddon("removed")).data).toEqual(before.get("removed").data);
});

it("lets a later upgrade remove a field that the release applied", async () => {
  cluster.edit((file) => delete findAddon(file, "unchanged").values.banner);
  await cluster.up();
  expect((await cluster.kube.get(getPath("unchanged", "configmaps/unchanged"))).data).toEqual({ greeting: "hello" });
  expect((await readAddon("unchanged")).data).toEqual(before.get("unchanged").data);
});
