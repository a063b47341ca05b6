import { readdirSync, readFileSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { execa } from "execa";
import { extract } from "tar";
import { describe, expect, it, onTestFinished } from "vitest";
import { exec, loadSpec } from "../../../src/index.ts";
import { CLI, type TestCluster, waitUntil } from "../support/cluster.ts";

/** `exec`, `support-bundle`, the run's log, and `why` with another kind of policy. */
export function testTools(cluster: TestCluster) {
  const runExec = (options: string[], command: string[]) =>
    execa("node", [CLI, "exec", "-f", cluster.lab.clusterFile, ...options, "--", ...command], {
      reject: false,
      env: { XDG_STATE_HOME: cluster.lab.dir },
    });

  describe.concurrent("exec", () => {
    it("passes each argument as text, to the nodes of a role", async () => {
      const { exitCode, stdout } = await runExec(["--role", "worker"], ["printf", "%s\\n", "$(id); 'a'", "*"]);
      expect([exitCode, stdout]).toEqual([0, "w-1: $(id); 'a'\nw-1: *"]);
    });

    it("fails if any node fails, and logs neither the arguments nor the output", async () => {
      const script = "echo planted-$(id -un); echo planted >&2; [ $(hostname) = cp-1 ]";
      const { exitCode, stdout, stderr } = await runExec(["--nodes", "cp-1,w-1", "--json"], ["sh", "-c", script]);
      expect(exitCode).toBe(1);
      expect(JSON.parse(stdout)).toMatchObject({
        ok: false,
        results: [
          { node: "cp-1", exitCode: 0, stdout: "planted-root\n", stderr: "planted\n" },
          { node: "w-1", exitCode: 1 },
        ],
        errors: [{ code: "command-failed", message: "w-1: exit code 1" }],
      });
      const log = readFileSync(stderr.split(" ").at(-1) ?? "", "utf8");
      expect(log).toContain("w-1: captureCommand: done");
      expect(log).not.toContain("planted");
    });

    it("stops the command on the host when it is aborted", async () => {
      const controller = new AbortController();
      const spec = await loadSpec(cluster.lab.clusterFile);
      const pending = exec(spec, ["sh", "-c", "sleep 98765 & wait"], { nodes: ["w-1"], signal: controller.signal });
      const findProcess = "grep -lzx '9876[5]' /proc/[0-9]*/cmdline";
      await waitUntil("the command to start", () => cluster.sh("w-1", findProcess), 20);
      controller.abort(new Error("aborted"));
      await expect(pending).rejects.toThrow("aborted");
      await waitUntil("the command to end", () => cluster.sh("w-1", `! ${findProcess}`), 5);
    });
  });

  it("support-bundle has the logs and state of each reachable host, and no secret", async () => {
    const metadata = { name: "planted", namespace: "kube-system" };
    const container = { name: "a", image: "example.org/a", env: [{ name: "DSN", value: "planted-in-pod" }] };
    const objects = [
      { apiVersion: "v1", kind: "Secret", metadata, stringData: { dsn: "planted-in-secret" } },
      {
        apiVersion: "v1",
        kind: "Pod",
        metadata: { ...metadata, annotations: { a: "planted-in-annotation" } },
        spec: { schedulerName: "none", containers: [container] },
      },
    ];
    onTestFinished(async () => void (await Promise.all(objects.map((object) => cluster.kube.delete(object)))));
    await Promise.all(objects.map((object) => cluster.kube.apply(object)));
    const hostSecrets = await cluster.sh(
      "cp-1",
      `cat /var/lib/hawser/token; echo; sed -n 2p /etc/kubernetes/pki/ca.key
      sed -n 's/.*secret: //p' /etc/kubernetes/pki/encryption.yaml`,
    );
    // A component that logs its secrets.
    await cluster.sh(
      "cp-1",
      `{ echo marker planted-in-secret planted-in-env planted-in-values password=planted-in-log
        cat /etc/kubernetes/pki/ca.key /var/lib/hawser/token; echo; } > /run/planted
      systemd-run --quiet --wait --unit hawser-planted cat /run/planted; rm /run/planted; journalctl --sync`,
    );
    const file = cluster.edit((file) => {
      file.registries = { "example.org": { username: "ops", password: { env: "PLANTED" } } };
      file.addons = [{ name: "a", path: "chart", values: { token: "planted-in-values", dsn: "planted-unnamed" } }];
      file.nodes.push({
        name: "closed",
        address: cluster.address("w-1"),
        internalAddress: "192.0.2.9",
        ssh: { port: 1 },
      });
    }, "planted.yaml");

    const output = join(cluster.lab.dir, "support.tar.gz");
    const result = await cluster.json(["support-bundle", "-o", output], { file, env: { PLANTED: "planted-in-env" } });
    expect(result.nodes).toEqual(expect.arrayContaining(["cp-1", "w-1"]));
    expect(result.missing).toEqual([expect.stringMatching(/^closed: SSH to/)]);
    expect(statSync(output).mode & 0o777).toBe(0o600);
    await extract({ file: output, cwd: cluster.lab.dir });
    const directory = join(cluster.lab.dir, "support-bundle");
    const files = Object.fromEntries(
      readdirSync(directory, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map(({ parentPath, name }) => join(parentPath, name))
        .map((path) => [relative(directory, path), readFileSync(path, "utf8")]),
    );
    expect(files["hosts/cp-1/journal/hawser.log"]).toContain(
      "marker [redacted] [redacted] [redacted] password=[redacted]",
    );
    expect(files["hosts/w-1/journal/kubelet.log"]).toContain("kubelet[");
    expect(files["hosts/w-1/network/addresses.txt"]).toContain(cluster.address("w-1"));
    expect(Object.keys(files)).toContainEqual(expect.stringMatching(/^hosts\/cp-1\/.*\/etcd\/\d+\.log$/));
    expect(JSON.parse(files["cluster/pods.json"]).map(({ metadata }) => metadata.name)).toContain("planted");
    expect(JSON.parse(files["status.json"]).name).toBe(JSON.parse(files["spec.json"]).name);
    const secrets = ["planted-", "PRIVATE KEY", ...hostSecrets.split("\n").filter(Boolean)];
    expect(secrets).toHaveLength(5);
    const leaks = Object.entries(files).filter(([, text]) => secrets.some((secret) => text.includes(secret)));
    expect(leaks.map(([name]) => name)).toEqual([]);
  });

  it("why is uncertain, with exit code 4, while the cluster has another kind of policy", async () => {
    const [group, kind, plural] = ["policy.example.org", "GlobalNetworkPolicy", "globalnetworkpolicies"];
    const version = { name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } };
    const definition = {
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "CustomResourceDefinition",
      metadata: { name: `${plural}.${group}` },
      spec: { group, scope: "Cluster", names: { kind, plural }, versions: [version] },
    };
    onTestFinished(() => cluster.kube.delete(definition));
    await cluster.kube.apply(definition);
    const policy = { apiVersion: `${group}/v1`, kind, metadata: { name: "deny" } };
    await waitUntil("the kind to be served", () => cluster.kube.apply(policy), 20);
    // Each API server updates its discovery by itself.
    const askWhy = async () =>
      expect(await cluster.hawser(["why", "node:w-1", "kube-system/coredns", "53/udp", "--verbose"])).toMatchObject({
        exitCode: 4,
        stdout: expect.stringMatching(/^Uncertain.*GlobalNetworkPolicy/s),
        stderr: expect.stringContaining(`API: GET /apis/${group}/v1/${plural}`),
      });
    await waitUntil("why to find the policy", askWhy, 10);
  });
}
