import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { openSync, readFileSync } from "node:fs";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { Kube } from "../../../src/kube/client.ts";
import { createHttpsTransport } from "../../../src/kube/https.ts";
import { withCache } from "../../../src/lab/cache.ts";
import { PACKAGED_KUBERNETES } from "../../../src/lab/defaults.ts";
import { extractDebianPackages, installCondaPackages } from "../../../src/lab/packages/sources.ts";
import { waitFor } from "../../../src/util/wait.ts";

/** The server's address within its own network namespace, for a test that joins other namespaces to it. */
export const INNER = { address: "192.0.2.1", port: 6443 };

const NEW_CERTIFICATE = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2".split(" ");

export interface ApiServer {
  /** An administrator's client, and the same login as a file. */
  kube: Kube;
  kubeconfig: string;
  /** On this machine's loopback. */
  server: string;
  ca: string;
  token: string;
  /** A certificate and its key in one text, as a kubelet keeps them. */
  kubeletCredential(node: string): Promise<string>;
  /** A process in the server's network namespace. */
  namespacePid: number;
  /** Kills kube-apiserver, and starts it again on the same data. */
  crash(): Promise<void>;
  /** Unlike a crash, this ends every watch gracefully. */
  shutDown(): Promise<void>;
  restart(): Promise<void>;
  stop(): Promise<void>;
}

/**
 * A standalone etcd and kube-apiserver, with RBAC, in a network namespace that has only a loopback. No controller runs,
 * so pods need no service account, and a deleted namespace stays Terminating. `flags` override the defaults.
 */
export async function startApiServer({ flags = [] }: { flags?: string[] } = {}): Promise<ApiServer> {
  const [debian, kubernetes] = await Promise.all([extractDebianPackages(), ensureKubernetesBinaries()]);
  const directory = await mkdtemp(join(tmpdir(), "hawser-api-"));
  const resolvePath = (name: string): string => join(directory, name);
  const token = randomUUID();
  const ca = await writeCredentials(directory, token);
  const { relay, port } = await startRelay();
  const enter = ["nsenter", `--net=/proc/${relay.pid}/ns/net`];
  const children = [relay];
  const launch = (name: string, command: string[]): ChildProcess => {
    const log = openSync(resolvePath(`${name}.log`), "a");
    const child = spawn("setpriv", ["--pdeathsig=KILL", ...enter, ...command], { stdio: ["ignore", log, log] });
    children.push(child);
    return child;
  };
  const stop = async (): Promise<void> => {
    await Promise.all(children.map(stopProcess));
    await rm(directory, { recursive: true, force: true });
  };

  const server = `https://127.0.0.1:${port}`;
  const kube = new Kube(
    createHttpsTransport({ server, options: () => ({ ca, headers: { authorization: `Bearer ${token}` } }) }),
  );
  let apiServer = relay;
  const restart = async (): Promise<void> => {
    apiServer = launch("api", [join(kubernetes, "kube-apiserver"), ...buildDefaultFlags(resolvePath), ...flags]);
    await waitFor("the API server", { timeoutSeconds: 120, fatal: () => apiServer.exitCode !== null }, async () => {
      await kube.request({ method: "GET", path: "/readyz" });
      await kube.request({ method: "GET", path: "/api/v1/namespaces/default" });
    }).catch((cause: unknown) => {
      throw new Error(`kube-apiserver did not start:\n${readFileSync(resolvePath("api.log"), "utf8").slice(-2000)}`, {
        cause,
      });
    });
  };

  try {
    const input = `link set lo up\naddress add ${INNER.address}/32 dev lo\n`;
    await execa("nsenter", [...enter.slice(1), "ip", "-batch", "-"], { input });
    launch("etcd", [
      join(debian.root, "usr/bin/etcd"),
      `--data-dir=${resolvePath("etcd")}`,
      ...["--unsafe-no-fsync", "--heartbeat-interval=20", "--election-timeout=100"],
    ]);
    await writeFile(resolvePath("kubeconfig"), formatKubeconfig(server, ca, token), { mode: 0o600 });
    await restart();
  } catch (error) {
    await stop();
    throw error;
  }
  const crash = (): Promise<void> => stopProcess(apiServer);
  const shutDown = async (): Promise<void> => {
    apiServer.kill("SIGTERM");
    // A client that keeps an idle connection open can hold up the exit for a minute.
    await once(apiServer, "exit", { signal: AbortSignal.timeout(2000) }).catch(crash);
  };
  return {
    kube,
    kubeconfig: resolvePath("kubeconfig"),
    server,
    ca,
    token,
    kubeletCredential: (node) => issueClientCredential(directory, `/O=system:nodes/CN=system:node:${node}`),
    namespacePid: relay.pid ?? 0,
    crash,
    shutDown,
    restart,
    stop,
  };
}

/** The directory that holds kube-apiserver, the other control-plane executables and kubectl. */
export async function ensureKubernetesBinaries(): Promise<string> {
  const specs = ["kubernetes-server", "kubernetes-client"].map((name) => `${name}==${PACKAGED_KUBERNETES}`);
  const directory = await withCache("kubernetes", specs, async (partial) => {
    await installCondaPackages(join(partial, "conda"), specs);
  });
  return join(directory, "conda/bin");
}

export async function stopProcess(child: ChildProcess): Promise<void> {
  if (child.exitCode !== null || child.signalCode !== null) return;
  child.kill("SIGKILL");
  await once(child, "exit");
}

async function startRelay(): Promise<{ relay: ChildProcess; port: number }> {
  const script = fileURLToPath(new URL("relay.mjs", import.meta.url));
  const relay = spawn("unshare", ["--net", process.execPath, script], {
    stdio: ["ignore", "ignore", "inherit", "ipc"],
  });
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address() as AddressInfo;
  relay.send(INNER.port, listener);
  await once(relay, "message", { signal: AbortSignal.timeout(60_000) });
  listener.close();
  return { relay, port };
}

async function writeCredentials(directory: string, token: string): Promise<string> {
  await execa({ cwd: directory })("openssl", [
    ...NEW_CERTIFICATE,
    ...["-keyout", "key.pem", "-out", "cert.pem", "-subj", "/CN=kube-apiserver"],
    ...["-addext", `subjectAltName=IP:127.0.0.1,IP:${INNER.address},DNS:kubernetes`],
  ]);
  await writeFile(join(directory, "tokens.csv"), `${token},admin,admin,system:masters\n`);
  return readFileSync(join(directory, "cert.pem"), "utf8");
}

async function issueClientCredential(directory: string, subject: string): Promise<string> {
  const { stdout } = await execa({ cwd: directory })("openssl", [
    ...NEW_CERTIFICATE,
    ...["-CA", "cert.pem", "-CAkey", "key.pem", "-keyout", "-", "-subj", subject],
  ]);
  return stdout;
}

function buildDefaultFlags(resolvePath: (name: string) => string): string[] {
  return Object.entries({
    "etcd-servers": "http://127.0.0.1:2379",
    "advertise-address": INNER.address,
    "secure-port": INNER.port,
    "tls-cert-file": resolvePath("cert.pem"),
    "tls-private-key-file": resolvePath("key.pem"),
    "client-ca-file": resolvePath("cert.pem"),
    "token-auth-file": resolvePath("tokens.csv"),
    "authorization-mode": "Node,RBAC",
    "service-account-issuer": "https://kubernetes.default.svc",
    "service-account-key-file": resolvePath("cert.pem"),
    "service-account-signing-key-file": resolvePath("key.pem"),
    "service-cluster-ip-range": "10.96.0.0/12",
    "disable-admission-plugins": "ServiceAccount",
    "allow-privileged": true,
    "shutdown-watch-termination-grace-period": "1s",
  }).map(([name, value]) => `--${name}=${value}`);
}

function formatKubeconfig(server: string, ca: string, token: string): string {
  return JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "test", cluster: { server, "certificate-authority-data": btoa(ca) } }],
    users: [{ name: "admin", user: { token } }],
    contexts: [{ name: "test", context: { cluster: "test", user: "admin" } }],
    "current-context": "test",
  });
}
