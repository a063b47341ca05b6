/** SSH access methods, and a corporate install. The tests share their hosts, and run in order. */
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pick } from "es-toolkit";
import { execa } from "execa";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { listRequiredArtifacts } from "../../src/blueprint/requirements.ts";
import { loadSpec, parseSpec, up } from "../../src/index.ts";
import { BUSYBOX_IMAGE } from "../../src/lab/index.ts";
import { PLATFORM } from "../../src/lab/packages/sources.ts";
import { ROOT, readLibraryExample } from "../support.ts";
import { type ArtifactServers, startArtifactServers } from "./support/artifact-servers.ts";
import { type ClusterFile, useHosts, waitUntil } from "./support/cluster.ts";
import { captureCommandLines, diffFootprints, recordFootprint } from "./support/footprint.ts";
import { BEHIND_PROXY } from "./support/gateway.ts";
import { addPasswordUser, installContainerd, makeBastion, restrictToBastion } from "./support/hardened-hosts.ts";
import { buildMirrorSettings, serveReleases } from "./support/mirror.ts";
import { pushImage, toRegistryReference } from "./support/registry.ts";

const cluster = useHosts({ workers: 1, extraHosts: ["jump"] });
const SECRETS = /sudo secret|registry secret|proxy-secret|PRIVATE KEY|LS0tLS1CRUdJTi|eyJhbGci/;

let servers: ArtifactServers;
let admin: Awaited<ReturnType<typeof addPasswordUser>>;
let bastion: Awaited<ReturnType<typeof makeBastion>>;
let initialFootprint: string[];

beforeAll(async () => {
  [servers, admin, bastion] = await Promise.all([
    startArtifactServers(cluster.lab),
    addPasswordUser(cluster, "cp-1"),
    makeBastion(cluster, "jump"),
  ]);
  await cluster.sh(
    "cp-1",
    `useradd --create-home --password '*' guest; cp /etc/ssh/authorized_keys/ops /etc/ssh/authorized_keys/guest
    echo 'guest ALL=(ALL) NOPASSWD: /usr/bin/true' >/etc/sudoers.d/guest
    echo 'Defaults secure_path=/nowhere' >/etc/sudoers.d/narrow
    mount -t tmpfs -o noexec none /tmp; mount -t tmpfs -o noexec none /var/tmp
    mkdir -p /etc/kubernetes/pki; echo unmanaged >/etc/kubernetes/pki/oidc.pem`,
  );
  initialFootprint = await recordFootprint(cluster, "cp-1");
});

const readHostKey = (host: string) => cluster.sh(host, "cat /etc/ssh/ssh_host_ed25519_key.pub");

/** Runs a command on a file that lists cp-1 alone. */
function runOnOneHost(args: string[], ssh: object, change: (file: ClusterFile) => unknown = () => {}) {
  const file = cluster.edit((file) => {
    file.nodes = [{ ...file.nodes[0], roles: ["control-plane", "worker"] }];
    Object.assign(file.ssh, ssh);
    change(file);
  }, "one.yaml");
  return cluster.hawser(args, { file, env: { WRONG_PASSWORD: "not the sudo secret" } });
}

async function expectFailure(run: ReturnType<typeof runOnOneHost>, cause: string, fix: string) {
  const { exitCode, all } = await run;
  expect(all).toMatch(new RegExp(`^cp-1: .*${cause}.*\\n  .*${fix}`, "m"));
  expect(all).not.toMatch(SECRETS);
  expect(exitCode).toBe(1);
}

async function expectUnprovisioned() {
  await waitUntil(
    "cp-1 to be unprovisioned",
    async () => expect(diffFootprints(initialFootprint, await recordFootprint(cluster, "cp-1"))).toEqual([]),
    3,
  );
}

async function applyTemporaryChange(change: string, undo: string) {
  await cluster.sh("cp-1", change);
  onTestFinished(async () => void (await cluster.sh("cp-1", undo)));
}

describe("up names the host, the cause and the fix for", () => {
  const UP = ["up", "--yes"];

  test.each([
    ["a closed port", { port: 2222 }, "Connection refused", "ssh.port"],
    ["a refused key", { user: "nobody" }, "the host rejected the SSH key", "Check the user and key"],
    ["an unknown host key", { knownHosts: "/dev/null" }, "the host key is unknown", "pin it with hostKey"],
    ["a sudo that wants a password", { user: "admin" }, "sudo asks for a password", "Set ssh.sudoPassword"],
    [
      "a wrong sudo password",
      { user: "admin", sudoPassword: { env: "WRONG_PASSWORD" } },
      "sudo refused the password",
      "ssh.sudoPassword",
    ],
  ])("%s", (_, ssh, cause, fix) => expectFailure(runOnOneHost(UP, ssh), cause, fix));

  test("a missing key file", () => expectFailure(runOnOneHost(UP, { key: "no-such-key" }), "no-such-key", "Correct"));

  test("a user who may run only some commands with sudo", async () => {
    await applyTemporaryChange("echo 'Defaults:guest !authenticate' >/etc/sudoers.d/quiet", "rm /etc/sudoers.d/quiet");
    await expectFailure(runOnOneHost(UP, { user: "guest" }), "the user may not use sudo", "sudoers");
  });

  test("a missing sudo", async () => {
    await applyTemporaryChange("mv /usr/bin/sudo /usr/bin/sudo.away", "mv /usr/bin/sudo.away /usr/bin/sudo");
    await expectFailure(runOnOneHost(UP, { user: "ops" }), "sudo is not installed", "Install sudo");
  });

  test("requiretty", async () => {
    await applyTemporaryChange("echo 'Defaults requiretty' >/etc/sudoers.d/tty", "rm /etc/sudoers.d/tty");
    await expectFailure(runOnOneHost(UP, { user: "ops" }), "`requiretty`", "!requiretty");
  });

  test("a host key that differs from the pinned one, though known_hosts has it", async () => {
    const hostKey = await readHostKey("w-1");
    const run = runOnOneHost(UP, {}, (file) => Object.assign(file.nodes[0], { hostKey }));
    await expectFailure(run, "the host key has changed", "--replace");
  });

  test("a host key that has changed, even under accept-new", async () => {
    const knownHosts = join(cluster.lab.dir, "old known hosts");
    writeFileSync(knownHosts, `${cluster.address("cp-1")} ${await readHostKey("w-1")}\n`);
    const run = runOnOneHost(UP, { knownHosts, hostKeyChecking: "accept-new" });
    await expectFailure(run, "the host key has changed", "intercepting");
  });

  test("a bastion that refuses its key, or shows another host key", async () => {
    const withKey = runOnOneHost(UP, { bastion: { ...bastion, key: cluster.lab.sshKey } });
    await expectFailure(withKey, `bastion ${bastion.address}: the host rejected the SSH key`, "Check the user and key");
    const pinned = runOnOneHost(UP, { bastion: { ...bastion, hostKey: await readHostKey("w-1") } });
    await expectFailure(pinned, `bastion ${bastion.address}: the host key has changed`, "hostKey");
  });

  test("a host that the bastion cannot reach", () =>
    expectFailure(runOnOneHost(UP, { bastion, port: 2222 }), "SSH to .* failed", "ssh.port"));

  test.each([
    ["a full /opt", "size=1m", "/opt", "the disk is full", "Free some space"],
    ["a noexec /opt", "noexec", "/opt", "/opt is mounted `noexec`", "Remount"],
    ["a read-only /opt", "ro", "/opt", "/opt is read-only", "writable"],
    [
      "insufficient space for executables",
      "size=64m",
      "/usr/local/bin",
      "/usr/local/bin has 64 MiB free",
      "Free some space",
    ],
  ])("%s", async (_, options, path, cause, fix) => {
    await applyTemporaryChange(`mount -t tmpfs -o ${options} none ${path}`, `umount ${path}`);
    await expectFailure(runOnOneHost(UP, {}), cause, fix);
  });

  test("a host that is off, and then creates nothing on the reachable one", async () => {
    const unusedAddress = cluster.address("w-1").replace(/\d+$/, "199");
    const { exitCode, all } = await runOnOneHost(UP, {}, (file) =>
      file.nodes.push({ name: "w-9", address: unusedAddress }),
    );
    expect(all).toMatch(/^w-9: SSH to .* failed .*\n {2}Check that it is on/m);
    expect(exitCode).toBe(1);
    await expectUnprovisioned();
  });

  test.each([
    ["node", 8444, "a download is damaged"],
    ["kubelet", 8445, "kubelet has the wrong checksum"],
  ])("a %s that does not match its checksum, and writes no cluster state", async (name, port, cause) => {
    const artifacts = { ...servers.direct.artifacts, mirrors: buildMirrorSettings(cluster.lab.gateway.ipv4, port) };
    const requirements = listRequiredArtifacts(parseSpec({ ...servers.direct, artifacts }), PLATFORM.arch);
    await serveReleases(servers.gateway, requirements.artifacts, { port, corrupt: [name] });
    const run = runOnOneHost(UP, {}, (file) => Object.assign(file, { artifacts, versions: servers.direct.versions }));
    await expectFailure(run, cause, "Replace the copy");
    const state = "find /etc/kubernetes /usr/local/bin -type f; grep -rls caFingerprint /var/lib/hawser/*.json || true";
    expect(await cluster.sh("cp-1", state)).toBe("/etc/kubernetes/pki/oidc.pem");
    expect((await runOnOneHost(["down", "lab", "--yes"], {})).exitCode).toBe(0);
    await expectUnprovisioned();
  });
});

test("plan works with sudo, a narrow secure_path and a noexec /tmp, records a new host key, and leaves nothing", async () => {
  const knownHosts = join(cluster.lab.dir, "new known hosts");
  expect(existsSync(knownHosts)).toBe(false);
  const { exitCode, all } = await runOnOneHost(["plan", "--exit-code", "--full"], {
    user: "ops",
    knownHosts,
    hostKeyChecking: "accept-new",
  });
  expect(all).toContain("+ install kubelet");
  expect(exitCode).toBe(3);
  expect(readFileSync(knownHosts, "utf8")).toContain((await readHostKey("cp-1")).trim());
  await expectUnprovisioned();
});

describe("an install through a bastion, sudo, a proxy, a mirror and a private registry", () => {
  const getUnmanagedContainer = () => cluster.sh("w-1", "ctr -n moby tasks list | grep 'unmanaged.*RUNNING'");
  let workerBefore: string[];
  let containerBefore: string;

  beforeAll(async () => {
    await Promise.all([
      restrictToBastion(cluster, "cp-1", "jump"),
      restrictToBastion(cluster, "w-1", "jump"),
      installContainerd(cluster, "w-1"),
      pushImage(servers.gateway, BUSYBOX_IMAGE),
      cluster.sh("w-1", "mkdir /var/data"),
    ]);
    const [controlPlaneKey, bastionKey] = await Promise.all([readHostKey("cp-1"), readHostKey("jump")]);
    cluster.edit((file) => {
      Object.assign(file.ssh, { user: "ops", bastion: { ...bastion, hostKey: bastionKey } });
      Object.assign(file.nodes[0], { ssh: admin, hostKey: controlPlaneKey });
      Object.assign(file, pick(servers.proxied, ["artifacts", "versions"]));
    });
    [initialFootprint, workerBefore] = await Promise.all([
      recordFootprint(cluster, "cp-1"),
      recordFootprint(cluster, "w-1"),
    ]);
    containerBefore = await getUnmanagedContainer();
  });

  test("stops when the library's signal is aborted, and leaves nothing running", async () => {
    const controller = new AbortController();
    const reason = new Error("enough");
    const events: string[] = [];
    const run = up(await loadSpec(cluster.lab.clusterFile), {
      signal: controller.signal,
      onEvent(event) {
        events.push(event.type === "note" ? event.type : `${event.type} ${event.id}`);
        setTimeout(() => controller.abort(reason), 300);
      },
    });
    await expect(run).rejects.toBe(reason);
    expect(events).toEqual(expect.arrayContaining(["step-started prepare:cp-1", "step-failed prepare:cp-1"]));
    expect(events).not.toContain("step-started claim");
    expect(await cluster.sh("cp-1", "pgrep -f 'agent.cjs [s]ession' || true")).toBe("");
  });

  test("is finished by the next up, which shows no secret in its output, the journal or a process list", async () => {
    let output = "";
    const commandLines = await captureCommandLines(cluster.lab, async () => {
      const { exitCode, all } = await cluster.hawser(["up", "--yes", "--json"]);
      expect(exitCode, all.slice(-3000)).toBe(0);
      output = all;
    });
    const journal = await cluster.sh("cp-1", "journalctl --no-pager --all");
    expect(output).toContain("/etc/hawser/containerd.env");
    expect(commandLines).toMatch(/^sudo -S/m);
    expect(journal).toContain("admin : PWD=");
    for (const text of [output, commandLines, journal]) expect(SECRETS.exec(text)?.[0]).toBeUndefined();
    const readable = "setpriv --reuid=nobody --regid=nogroup --clear-groups grep -rlsE";
    const directories = "/etc/hawser /etc/kubernetes /etc/containerd /etc/systemd /var/lib/hawser /var/lib/kubelet";
    expect(await cluster.sh("cp-1", `${readable} '${SECRETS.source}' ${directories} || true`)).toBe("");
    expect(new Set(await servers.proxy.tunnels())).toEqual(new Set([`${BEHIND_PROXY}:8443`, `${BEHIND_PROXY}:5000`]));
  });

  test("runs a pod from the private registry, beside the container that was there", async () => {
    const claim = { accessModes: ["ReadWriteOnce"], storageClassName: "" };
    const onWorker = { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: ["w-1"] }] };
    const specs = {
      PersistentVolume: {
        ...claim,
        capacity: { storage: "1Mi" },
        local: { path: "/var/data" },
        nodeAffinity: { required: { nodeSelectorTerms: [onWorker] } },
      },
      PersistentVolumeClaim: { ...claim, resources: { requests: { storage: "1Mi" } } },
      Pod: {
        containers: [
          {
            name: "writer",
            image: toRegistryReference(BUSYBOX_IMAGE, `${BEHIND_PROXY}:5000`),
            command: ["sh", "-c", "echo precious >/data/file; exec sleep 9999"],
            ports: [{ containerPort: 80, hostPort: 8099 }],
            volumeMounts: [{ name: "data", mountPath: "/data" }],
          },
        ],
        volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }],
      },
    };
    const items = Object.entries(specs).map(([kind, spec]) => ({
      apiVersion: "v1",
      kind,
      metadata: { name: "data" },
      spec,
    }));
    await cluster.kubectl(["apply", "-f", "-"], { input: JSON.stringify({ apiVersion: "v1", kind: "List", items }) });
    expect(await waitUntil("the pod to write", () => cluster.sh("w-1", "cat /var/data/file"))).toBe("precious");
    expect(await getUnmanagedContainer()).toBe(containerBefore);
  });

  test("is changed by the example in docs/library.md", async () => {
    const file = cluster.edit((file) => Object.assign(file.nodes[1], { labels: { zone: "a" } }));
    const options = { cwd: ROOT, input: readLibraryExample() };
    const { stdout, stderr } = await execa("node", ["--input-type=module", "-", file], options);
    expect(stdout).toContain("update Node/w-1");
    expect(stderr).toContain("nodes took");
    expect(await cluster.kubectl(["get", "nodes", "-l", "zone=a", "-o", "name"])).toBe("node/w-1");
  });

  test("is removed by down, but for volume data, a backup and all that was there before", async () => {
    const added = "/var/lib/kubelet/local-pv/file /etc/kubernetes/notes.txt";
    await cluster.sh("w-1", `mkdir /var/lib/kubelet/local-pv; echo precious | tee ${added}`);
    const { stderr, exitCode } = await cluster.hawser(["down", "lab", "--yes"]);
    expect(exitCode, stderr).toBe(0);
    expect(stderr.match(/(?<=^w-1: )\S+(?= .*was left as it is)/gm)?.sort()).toEqual([
      "/etc/kubernetes/notes.txt",
      "/var/lib/kubelet/local-pv",
    ]);
    expect(await cluster.sh("w-1", `cat ${added}; rm ${added}`)).toBe("precious\nprecious");
    await cluster.sh("w-1", "rmdir /var/lib/kubelet/local-pv /var/lib/kubelet /etc/kubernetes");
    const unmanagedData = /^. \/(var\/lib\/their-containerd|run\/containerd)\//;
    const workerChanges = diffFootprints(workerBefore, await recordFootprint(cluster, "w-1"));
    expect.soft(workerChanges.filter((line) => !unmanagedData.test(line))).toEqual(["+ /var/data/file f 644 0"]);
    expect.soft(await getUnmanagedContainer()).toBe(containerBefore);
    expect.soft(await cluster.sh("w-1", "cat /var/data/file; ctr -n k8s.io containers list --quiet")).toBe("precious");
    await cluster.sh("cp-1", "rm /var/backups/hawser/lab_*_before-down.tar; rmdir /var/backups/hawser");
    await expectUnprovisioned();
  });
});
