import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { BUSYBOX_IMAGE } from "../../../src/lab/index.ts";
import type { TestCluster } from "../support/cluster.ts";
import { runHelm, SHOP_CHART } from "../support/helm.ts";

const buildConfigMap = (name: string, annotations = {}) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name, annotations },
});

export function testAddons(cluster: TestCluster) {
  describe("add-ons", () => {
    const runKubectlInShop = (...args: string[]) => cluster.kubectl(["-n", "shop", ...args]);
    const buildOperatorOptions = (name: string, greeting = "$(hi) 'all'") => ({
      env: { XDG_CACHE_HOME: join(cluster.lab.dir, `cache-${name}`) },
      file: cluster.edit((file) => {
        const objects = [buildConfigMap("note"), buildConfigMap("precious", { "helm.sh/resource-policy": "keep" })];
        const patches = [{ kind: "ConfigMap", name: "shop", merge: { data: { patched: "patch" } } }];
        file.addons = [
          { name: "shop", namespace: "shop", path: SHOP_CHART, values: { image: BUSYBOX_IMAGE, greeting }, patches },
          { name: "notes", namespace: "shop", objects },
        ];
      }, "addons.yaml"),
    });

    const listReleases = async () =>
      JSON.parse(await runHelm(cluster.lab.dir, cluster.lab.kubeconfig, ["list", "--namespace=shop", "--output=json"]));
    const getObject = (path: string) => cluster.kube.get(`/api/v1/namespaces/shop/${path}`);
    const getHookJob = () => cluster.kube.get("/apis/batch/v1/namespaces/shop/jobs/migrate");

    it("runs a chart by the time that up ends, and shows none of its secrets", async () => {
      const { exitCode, all } = await cluster.hawser(["up", "--yes", "--json"], buildOperatorOptions("first"));
      expect(exitCode, all).toBe(0);
      const [greeting, password = ""] = (
        await runKubectlInShop("exec", "deploy/shop", "--", "sh", "-c", 'echo "$GREETING"; echo "$PASSWORD"')
      ).split("\n");
      expect(greeting).toBe("$(hi) 'all'");
      expect(password).toMatch(/^\w{24}$/);
      expect(all).not.toContain(password);
      expect(all).not.toContain(btoa(password));
    });

    it("makes it a Helm release, with its patch applied and its install hook completed", async () => {
      expect(await listReleases()).toMatchObject([{ name: "shop", status: "deployed", revision: "1" }]);
      expect((await getObject("configmaps/shop")).data.patched).toBe("patch");
      expect(await getHookJob()).toMatchObject({ spec: { ttlSecondsAfterFinished: 600 }, status: { succeeded: 1 } });
    });

    it("changes nothing for a second operator, although the chart makes random keys", async () => {
      expect((await cluster.json(["up"], buildOperatorOptions("second"))).changes).toEqual([]);
    });

    it("upgrades it with a diff and its upgrade hook, and retains its passwords with and without lookup", async () => {
      const readState = () => Promise.all([getObject("secrets/shop"), getObject("secrets/shop-token"), getHookJob()]);
      const [secret, token, job] = await readState();
      const options = buildOperatorOptions("second", "changed");
      const { changes } = await cluster.json(["up", "--yes"], options);
      expect(changes).toContainEqual(
        expect.objectContaining({
          target: "ConfigMap/shop/shop",
          diff: expect.stringContaining("+  greeting: changed"),
        }),
      );
      const [newSecret, newToken, newJob] = await readState();
      const url = btoa(`postgres://shop:${atob(secret.data.password)}@database.example.org/changed`);
      expect([newSecret.data, newToken.data]).toEqual([{ ...secret.data, url }, token.data]);
      expect(newJob.metadata.uid).not.toBe(job.metadata.uid);
      expect(await listReleases()).toMatchObject([{ status: "deployed", revision: "2" }]);
      expect((await cluster.json(["plan"], options)).changes).toEqual([]);
    });

    it("deletes nothing for a file that has lost them, or without approval", async () => {
      const stale = await cluster.hawser(["up", "--yes"]);
      expect(stale.stderr).toContain("The cluster has add-ons that the file lacks: shop, notes");
      const unapproved = await cluster.hawser(["up", "--remove-addon", "shop,notes"]);
      expect(unapproved.stderr).toContain("Add --yes");
      expect([stale.exitCode, unapproved.exitCode]).toEqual([1, 2]);
      expect(await runKubectlInShop("get", "deploy", "-o", "name")).toBe("deployment.apps/shop");
    });

    it("prunes what is named, after a snapshot, but neither what may hold data nor the user's own", async () => {
      await runKubectlInShop("create", "configmap", "mine");
      // One owner is from a manifest, and one from the chart.
      const owners = ["note", "shop"];
      for (const name of owners) {
        const { uid } = (await getObject(`configmaps/${name}`)).metadata;
        await cluster.kube.create("/api/v1/namespaces/shop/persistentvolumeclaims", {
          metadata: { name, ownerReferences: [{ apiVersion: "v1", kind: "ConfigMap", name, uid }] },
          spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
        });
      }
      const { changes } = await cluster.up("--remove-addon", "shop,notes");
      for (const name of owners) {
        const { metadata } = await getObject(`persistentvolumeclaims/${name}`);
        expect([metadata.ownerReferences, metadata.deletionTimestamp]).toEqual([undefined, undefined]);
      }
      expect(await listReleases()).toEqual([]);
      const hookEvents = "--field-selector=involvedObject.name=wipe,reason=Completed";
      expect(await runKubectlInShop("get", "events", hookEvents, "-o", "name")).toContain("wipe");
      expect(changes[0]).toMatchObject({ step: "snapshot" });
      expect((await runKubectlInShop("get", "deploy,job,secret,configmap,widget", "-o", "name")).split("\n")).toEqual([
        // They hold the chart's generated passwords.
        "secret/shop",
        "secret/shop-token",
        "configmap/kube-root-ca.crt",
        "configmap/mine",
        "configmap/precious",
      ]);
      await cluster.kubectl(["delete", "--wait=false", "namespace/shop", "crd/widgets.example.org"]);
    });
  });
}
