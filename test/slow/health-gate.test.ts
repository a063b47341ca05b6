import { appendFile, cp } from "node:fs/promises";
import { join } from "node:path";
import { merge } from "es-toolkit";
import { execa } from "execa";
import { beforeAll, describe, expect, it } from "vitest";
import { loadSpec, up } from "../../src/index.ts";
import { BUSYBOX_IMAGE, getHostByName, importImage } from "../../src/lab/index.ts";
import { BAD_SETTINGS, expectRollback } from "../lab/support/bad-settings.ts";
import { useCluster, waitUntil } from "../lab/support/cluster.ts";
import { runUnderLoad, startService } from "../lab/support/service-load.ts";
import { ROOT } from "../support.ts";

const HOSTS = ["cp-1", "cp-2", "cp-3", "w-1", "w-2"];

const cluster = useCluster({ controlPlanes: 3, workers: 2, extraHosts: ["outsider"] }, (file) => {
  file.upgrade = { maxUnavailableWorkers: 2, timeoutSeconds: 90 };
  file.ingress = { controller: "none" };
});

beforeAll(async () => {
  await importImage(cluster.lab, BUSYBOX_IMAGE);
  await startService(cluster);
});

describe("a good change", () => {
  it("of MTU needs approval, and reaches running pods although kube-system denies egress", async () => {
    const policy = {
      apiVersion: "networking.k8s.io/v1",
      kind: "NetworkPolicy",
      metadata: { name: "deny", namespace: "kube-system" },
    };
    const podSelector = { matchExpressions: [{ key: "k8s-app", operator: "DoesNotExist" }] };
    await cluster.kube.apply({ ...policy, spec: { podSelector, policyTypes: ["Egress"] } });
    const listPods = () => cluster.kubectl(["get", "pods", "--output=jsonpath={..containerID}"]);
    const podsBefore = await listPods();
    cluster.edit((file) => Object.assign(file, { network: { mtu: 1300 } }));
    expect((await cluster.json(["plan"])).disruptive).toBe(true);

    await runUnderLoad(cluster, HOSTS, async () => console.info((await cluster.hawser(["up", "--yes"])).stderr));

    expect((await cluster.json(["plan"])).changes).toEqual([]);
    expect(await cluster.kubectl(["exec", "deployment/web", "--", "cat", "/sys/class/net/eth0/mtu"])).toBe("1300");
    expect(await listPods()).toBe(podsBefore);
    await waitUntil("the gate's objects to be deleted", async () =>
      expect(await cluster.kubectl(["get", "pods,networkpolicies", "-n", "kube-system"])).not.toContain("health-gate"),
    );
    await cluster.kube.delete(policy);
    const { all, exitCode } = await cluster.hawser(["check"]);
    expect(exitCode, all).toBe(0);
  });
});

it("refuses dns.upstreams that do not respond", async () => {
  const upstreams = [getHostByName(cluster.lab, "outsider").ipv4];
  const file = cluster.edit((file) => Object.assign(file, { dns: { upstreams } }), "bad.yaml");
  const { stderr, exitCode } = await cluster.hawser(["up", "--yes"], { file });
  expect(stderr).toContain(`no resolver in dns.upstreams responds to ${HOSTS.join(", ")}`);
  expect(exitCode).toBe(1);
  expect((await cluster.json(["plan"])).changes).toEqual([]);
});

describe("one node is rolled back, with no failed request or lost write, after", () => {
  it.each(Object.entries(BAD_SETTINGS))("%s", (_, setting) =>
    runUnderLoad(cluster, HOSTS, async () => console.info(await expectRollback(cluster, setting))),
  );

  it("an interrupted rollout of a kube-proxy that crashes", async () => {
    const { change, cause } = BAD_SETTINGS["a kube-proxy setting out of range"];
    const spec = await loadSpec(cluster.edit((file) => merge(file, change), "bad.yaml"));
    const controller = new AbortController();
    const onEvent = ({ id }) => id === "ready" && controller.abort(new Error("interrupted"));
    await expect(up(spec, { signal: controller.signal, onEvent })).rejects.toThrow("interrupted");
    await runUnderLoad(cluster, HOSTS, async () => void (await expectRollback(cluster, { change, cause })));
    expect(await cluster.kubectl(["get", "secrets", "-n", "kube-system"])).not.toContain("hawser-checkpoint");
  });

  it("a build whose agent does not start", async () => {
    const project = join(cluster.lab.dir, "broken-build");
    for (const name of ["dist", "package.json"]) await cp(join(ROOT, name), join(project, name), { recursive: true });
    await appendFile(
      join(project, "dist/agent.cjs"),
      '\nif (process.argv[2] === "run") throw new Error("broken build");',
    );
    const readAgents = () => Promise.all(HOSTS.map((host) => cluster.sh(host, "sha256sum /opt/hawser/agent.cjs")));
    const before = await readAgents();
    await runUnderLoad(cluster, HOSTS, async () => {
      const args = [join(project, "dist/cli.js"), "up", "--yes", "-f", cluster.lab.clusterFile];
      const { stderr } = await execa("node", args, { reject: false });
      expect(stderr).toMatch(/hawser-agent.service is crash-looping:\n.*broken build/);
      expect(stderr).toContain("cp-1 is rolled back, and is healthy");
    });
    expect(await readAgents()).toEqual(before);
  });

  it("all of which the cluster passes check", async () => {
    await cluster.up();
    const { all, exitCode } = await cluster.hawser(["check"]);
    expect(exitCode, all).toBe(0);
  });
});
