/** `registries`, `hosts`, a node's own overrides, `dns.zones` and `kubernetes.oidc`, from `up` to `down`. */
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, it } from "vitest";
import { openBundle } from "../../src/artifacts/index.ts";
import { BUSYBOX_IMAGE, execInGateway, LAB_IMAGE_SETTINGS, LAB_IMAGES } from "../../src/lab/index.ts";
import { PLATFORM } from "../../src/lab/packages/sources.ts";
import { startArtifactServers } from "../lab/support/artifact-servers.ts";
import { CLI, type ClusterFile, useHosts, waitUntil } from "../lab/support/cluster.ts";
import { prepareGateway, startGatewayServer } from "../lab/support/gateway.ts";
import { generateSigningKey, type OidcIssuer, startOidcIssuer } from "../lab/support/oidc-issuer.ts";
import { startWebPod } from "../lab/support/pods.ts";
import { startRegistryWithLogin, toRegistryReference } from "../lab/support/registry.ts";

const cluster = useHosts({ controlPlanes: 1, workers: 1 });

const HUB = "registry-1.docker.io";
const PORTS = { hub: 443, mirror: 5010, private: 5011, recorder: 5012, resolver: 5353 };
const SECRETS = { hub: "hub-4Kq9z", mirror: "mirror-7Tw2x", private: "private-3Bn8c", flag: "planted.example.org" };
const FILE_SECRET = "file-5Zr1v";
const USER = { sub: "jane", groups: ["admins"], hd: "example.org" };
const SYSCTLS = ["net/core/somaxconn", "net/ipv4/ip_local_port_range", "net/ipv4/ip_local_reserved_ports"];
const PATHS = ["/etc/replaced.conf", "/etc/linked.conf", "/etc/site/new.conf", "/etc/site/key", "/etc/untouched.conf"];

let issuer: OidcIssuer;
let hosts: Record<"mirror" | "private" | "recorder", string>;
let initialState: Record<string, string>;
let podCount = 0;

const getLocalPath = (name: string) => join(cluster.lab.dir, name);
const getEnvironment = () => ({ FLAG_SECRET: SECRETS.flag, XDG_STATE_HOME: cluster.lab.dir });
const runHawser = (args: string[], file?: string) => cluster.hawser(args, { file, env: getEnvironment() });
const readSysctl = (host: string, key: string) => cluster.sh(host, `cat /proc/sys/${key}`);

function writeLocalFile(name: string, content: string) {
  writeFileSync(getLocalPath(name), content);
  return name;
}

/** The type, owner, mode and content of `PATHS`, and the values of `SYSCTLS`. */
function describeHost(host: string) {
  const script = `for path in ${PATHS.join(" ")}; do stat -c '%N %u:%g %a' $path && sha256sum $path || true; done 2>/dev/null
    cd /proc/sys; head ${SYSCTLS.join(" ")}; ls /etc/sysctl.d /etc/modules-load.d | grep hawser-hosts || true`;
  return cluster.sh(host, script);
}

function readRecordedRequests(): { url: string; authorization?: string }[] {
  const lines = readFileSync(getLocalPath("recorder.log"), "utf8").split("\n").filter(Boolean);
  return lines.map((line) => JSON.parse(line));
}

function expectNoSecrets(text: string) {
  expect([...Object.values(SECRETS), FILE_SECRET].filter((secret) => text.includes(secret))).toEqual([]);
}

async function applyEdit(change: (file: ClusterFile) => unknown) {
  cluster.edit(change);
  const { all, exitCode } = await runHawser(["up", "--yes"]);
  expect(exitCode, all).toBe(0);
  expectNoSecrets(all);
}

const resolveName = (name: string) => cluster.kubectl(["exec", "pull-1", "--", "nslookup", "-type=a", name]);

const pullInPod = (image: string) =>
  startWebPod(cluster, "default", `pull-${++podCount}`, "w-1", { image, imagePullPolicy: "Always" });

/** The API server's view of the user of `token`, or its status if it rejects the token. */
async function reviewToken(token: string) {
  const review = { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" };
  const command = ["kubectl", "--kubeconfig=/dev/null", "--cache-dir=/tmp/kubectl", "--server=https://127.0.0.1:6443"];
  const script = `echo '${JSON.stringify(review)}' | ${command.join(" ")} --certificate-authority=/etc/kubernetes/pki/ca.crt \\
    --token=${token} create --raw /apis/authentication.k8s.io/v1/selfsubjectreviews -f - 2>&1 || true`;
  const output = await cluster.sh("cp-1", script);
  return output.startsWith("{") ? JSON.parse(output).status.userInfo : output;
}

beforeAll(async () => {
  const { lab } = cluster;
  const { ipv4 } = lab.gateway;
  hosts = {
    mirror: `${ipv4}:${PORTS.mirror}`,
    private: `${ipv4}:${PORTS.private}`,
    recorder: `${ipv4}:${PORTS.recorder}`,
  };
  const { gateway: releases, direct } = await startArtifactServers(lab);
  // The same images under another CA, which artifacts.caFile does not cover.
  const gateway = { ...(await prepareGateway(lab, [HUB])), directory: releases.directory };
  const getScript = (name: string) => [process.execPath, join(import.meta.dirname, "../lab/support", name)];
  const recorder = {
    port: PORTS.recorder,
    tls: gateway.tls,
    logPath: getLocalPath(writeLocalFile("recorder.log", "")),
  };
  const registryNames = ["hub", "mirror", "private"] as const;
  [issuer] = await Promise.all([
    startOidcIssuer(gateway),
    startGatewayServer(gateway, PORTS.recorder, getScript("recording-mirror.mjs"), JSON.stringify(recorder)),
    once(
      execInGateway(lab, [...getScript("resolver.mjs"), ipv4, String(PORTS.resolver)], { reject: false }).stdout,
      "data",
    ),
    ...registryNames.map((name) =>
      startRegistryWithLogin(gateway, PORTS[name], { username: name, password: SECRETS[name] }),
    ),
  ]);

  for (const host of cluster.listNodes()) {
    await cluster.sh(
      host,
      `printf '\\377\\000binary' >/etc/replaced.conf; chown 1234:99 /etc/replaced.conf; chmod 640 /etc/replaced.conf
      cp -p /etc/replaced.conf /etc/untouched.conf; ln -s os-release /etc/linked.conf; echo '${ipv4} ${HUB}' >>/etc/hosts`,
    );
  }
  initialState = { "cp-1": await describeHost("cp-1"), "w-1": await describeHost("w-1") };

  const { caFile } = gateway;
  const buildLogin = (name: keyof typeof SECRETS) => ({
    username: name,
    password: { file: writeLocalFile(`${name}.password`, SECRETS[name]) },
    caFile,
  });
  const mirrors = [`https://${hosts.recorder}`, `https://${hosts.mirror}`];
  await applyEdit((file) => {
    file.versions = direct.versions;
    file.artifacts = { mirrors: direct.artifacts?.mirrors, caFile: releases.caFile, images: LAB_IMAGE_SETTINGS };
    file.ingress = { controller: "none" };
    file.registries = {
      "docker.io": { ...buildLogin("hub"), mirrors },
      "registry.k8s.io": { mirrors },
      "hawser.test": { mirrors: [`https://${hosts.mirror}/v2`] },
      [hosts.mirror]: buildLogin("mirror"),
      [hosts.private]: buildLogin("private"),
      [hosts.recorder]: { caFile },
    };
    const source = writeLocalFile("shared.conf", "shared\n");
    file.hosts = {
      files: [
        ...["/etc/replaced.conf", "/etc/linked.conf", "/etc/site/new.conf"].map((path) => ({ path, source })),
        { path: "/etc/site/key", source: writeLocalFile("key", FILE_SECRET), mode: "0600" },
      ],
      sysctls: { "net.core.somaxconn": 5000, "net.ipv4.ip_local_port_range": "33000 60000" },
      modules: ["overlay"],
    };
    Object.assign(file.nodes[1], {
      providerId: "example://w-1",
      overrides: { kubelet: { maxPods: 77 }, kubeletArgs: { v: "1" } },
      files: [{ path: "/etc/site/new.conf", source: writeLocalFile("own.conf", "own\n") }],
      sysctls: { "net.core.somaxconn": 6000, "net.ipv4.ip_local_reserved_ports": "40000-40010" },
    });
    const extraArgs = [{ name: "external-hostname", value: { env: "FLAG_SECRET" } }];
    file.overrides.kubeadm.clusterConfiguration = { apiServer: { extraArgs } };
    file.dns = { zones: { "wild.test": [`${ipv4}:${PORTS.resolver}`], local: [`${ipv4}:${PORTS.resolver}`] } };
    const requiredClaims = { hd: USER.hd };
    file.kubernetes.oidc = {
      issuerUrl: issuer.url,
      clientId: "kubernetes",
      caFile,
      groupsClaim: "groups",
      requiredClaims,
    };
  });
  await cluster.connect();
});

it("has nothing to change after the creation", async () => {
  expect(await cluster.json(["plan"], { env: getEnvironment() })).toMatchObject({ changes: [] });
});

it("merges a node's own files, sysctls and overrides into those for all", async () => {
  const script = "cat /etc/replaced.conf /etc/linked.conf /etc/site/new.conf; stat -c '%u %a' /etc/site/key";
  expect(await cluster.sh("cp-1", script)).toBe("shared\nshared\nshared\n0 600");
  expect(await cluster.sh("w-1", script)).toBe("shared\nshared\nown\n0 600");
  expect(await Promise.all(SYSCTLS.map((key) => readSysctl("w-1", key)))).toEqual([
    "6000",
    "33000\t60000",
    "40000-40010",
  ]);
  expect(await readSysctl("cp-1", "net/core/somaxconn")).toBe("5000");
  expect(await cluster.kube.get("/api/v1/nodes/w-1")).toMatchObject({
    spec: { providerID: "example://w-1" },
    status: { capacity: { pods: "77" } },
  });
  expect(await cluster.kube.get("/api/v1/nodes/cp-1")).toMatchObject({ status: { capacity: { pods: "110" } } });
});

it("pulls a workload's images through a mirror, and from a registry with its own CA and login", async () => {
  await Promise.all([pullInPod(BUSYBOX_IMAGE), pullInPod(toRegistryReference(BUSYBOX_IMAGE, hosts.private))]);
  expect(readRecordedRequests().map(({ url }) => url)).toContainEqual(expect.stringMatching(/busybox.*ns=docker\.io/));
});

it("resolves a stub domain, and the cluster's names inside a zone that contains them", async () => {
  expect(await resolveName("app.wild.test.")).toContain("203.0.113.99");
  expect(await resolveName("kubernetes.default.svc.cluster.local.")).toContain("10.96.0.1\n");
});

it("authenticates the issuer's token, and no other", async () => {
  await waitUntil("the login", async () =>
    expect(await reviewToken(issuer.issueToken(USER))).toMatchObject({
      username: "oidc:jane",
      groups: ["oidc:admins", "system:authenticated"],
    }),
  );
  const invalidTokens = [
    issuer.issueToken({ ...USER, aud: "other" }),
    issuer.issueToken({ ...USER, hd: "example.net" }),
    issuer.issueToken({ ...USER, exp: 1 }),
    issuer.issueToken(USER, generateSigningKey().privateKey),
  ];
  for (const token of invalidTokens) expect(await reviewToken(token)).toContain("Unauthorized");
});

it("makes a bundle through the mirrors", async () => {
  const output = getLocalPath("mirrored.tar");
  const hawser = [process.execPath, CLI, "bundle", "-f", cluster.lab.clusterFile, "--arch", PLATFORM.arch];
  await execInGateway(cluster.lab, ["env", `XDG_CACHE_HOME=${getLocalPath("cache")}`, ...hawser, "-o", output]);
  const references = (await openBundle(output)).images.map(({ reference }) => reference);
  expect(references).toEqual(expect.arrayContaining([BUSYBOX_IMAGE, LAB_IMAGES.etcd]));
});

it("keeps secrets out of applied.json, journals, world-readable files and a support bundle made without them", async () => {
  expect(await cluster.sh("cp-1", "cat /etc/kubernetes/manifests/kube-apiserver.yaml")).toContain(SECRETS.flag);
  const directories = "/etc /var/lib/hawser /var/lib/kubelet";
  expectNoSecrets(
    await cluster.sh(
      "cp-1",
      `cat /var/lib/hawser/applied.json /var/lib/hawser/record.json; journalctl -u containerd -u hawser-agent
      find ${directories} -xdev -type f -perm -o=r -size -100k -exec cat {} +`,
    ),
  );
  const output = getLocalPath("support.tar.gz");
  await cluster.json(["support-bundle", "-o", output]);
  const { stdout } = await execa("tar", ["xzOf", output]);
  expect(stdout).toContain("--external-hostname=[redacted]");
  expectNoSecrets(stdout);
});

it("rolls back the first node after a sysctl that the kernel rejects, and leaves the second alone", async () => {
  const before = await Promise.all(cluster.listNodes().map(describeHost));
  const file = cluster.edit(({ hosts }) => {
    hosts.files = [{ path: "/etc/untouched.conf", source: "shared.conf" }];
    hosts.sysctls = { "net.core.somaxconn": 7000, "net.ipv4.ip_local_reserved_ports": 80, "net.ipv4.tcp_ecn": "x" };
  }, "faulty.yaml");
  const { all, exitCode } = await runHawser(["up", "--yes"], file);
  expect(all).toMatch(/the kernel rejects the sysctl net.ipv4.tcp_ecn=x.*cp-1 is rolled back, and is healthy/s);
  expect(exitCode).toBe(1);
  expect(await Promise.all(cluster.listNodes().map(describeHost))).toEqual(before);
});

it("does not show a secret that the kubelet quotes in its rejection", async () => {
  const file = cluster.edit(({ nodes }) => {
    nodes[1].overrides.kubeletArgs["max-pods"] = { env: "FLAG_SECRET" };
  }, "faulty.yaml");
  const { all } = await runHawser(["up", "--yes", "--verbose"], file);
  expect(all).toMatch(/kubelet rejects.*\[redacted\].*w-1 is rolled back, and is healthy/s);
  expectNoSecrets(all);
  expectNoSecrets(
    await execa("sh", ["-c", 'find "$0" -type f -exec cat {} +', getLocalPath("hawser")]).then(({ stdout }) => stdout),
  );
});

it("restores what the removed settings had replaced", async () => {
  await applyEdit((file) => {
    file.nodes[1] = { ...file.nodes[1], files: undefined, sysctls: undefined, overrides: undefined };
    // These remain until `down`.
    Object.assign(file.nodes[0], { files: file.hosts.files, sysctls: file.hosts.sysctls });
    file.hosts = undefined;
    file.dns.zones = { "other.wild.test": file.dns.zones.local };
    file.kubernetes.oidc = undefined;
    file.overrides.kubeadm.clusterConfiguration = undefined;
    for (const registry of ["docker.io", hosts.private])
      file.registries[registry].mirrors = [`https://${hosts.recorder}`];
  });
  expect(await describeHost("w-1")).toBe(initialState["w-1"]);
  expect(await reviewToken(issuer.issueToken(USER))).toContain("Unauthorized");
  await waitUntil("the old zone to be gone", () => expect(resolveName("app.wild.test.")).rejects.toThrow(), 20);
  expect(await resolveName("app.other.wild.test.")).toContain("203.0.113.99");
  expect(await cluster.json(["plan"])).toMatchObject({ changes: [] });
});

it("falls back to the registry with its login, which no mirror has received", async () => {
  await Promise.all([pullInPod(BUSYBOX_IMAGE), pullInPod(toRegistryReference(BUSYBOX_IMAGE, hosts.private))]);
  const requests = readRecordedRequests();
  expect(requests.map(({ url }) => decodeURIComponent(url))).toContainEqual(
    expect.stringContaining(`ns=${hosts.private}`),
  );
  expect(requests.filter(({ authorization }) => authorization)).toEqual([]);
});

it("restores files and sysctls at `down`", async () => {
  expect(await describeHost("cp-1")).not.toBe(initialState["cp-1"]);
  await cluster.json(["down", "lab", "--yes", "--no-snapshot"]);
  expect(await describeHost("cp-1")).toBe(initialState["cp-1"]);
  expect(await cluster.sh("cp-1", "ls -d /etc/site /etc/containerd/certs.d 2>/dev/null || true")).toBe("");
});
