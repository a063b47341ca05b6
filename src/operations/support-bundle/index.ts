import { accessSync, constants, existsSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { filterAsync } from "es-toolkit";
import pLimit from "p-limit";
import manifest from "../../../package.json" with { type: "json" };
import type { Host } from "../../agent/rpc/client.ts";
import { type Run, withRun } from "../../execute/run.ts";
import { isControlPlane } from "../../inventory/observe.ts";
import { PATHS } from "../../protocol/paths.ts";
import { isWindows, type Spec } from "../../spec/index.ts";
import { listKnownSecrets } from "../../spec/known-secrets.ts";
import { combineErrors, getErrorMessage, HawserError, UsageError, withErrorContext } from "../../util/errors.ts";
import type { RunOptions } from "../../util/events.ts";
import { Redactor } from "../../util/redact.ts";
import { withTimeout } from "../../util/wait.ts";
import { status } from "../status.ts";
import { listResource, listSecretValues, RESOURCES } from "./cluster.ts";
import { BundleWriter } from "./writer.ts";

/** Each host's files are in memory until they are written. */
const HOST_CONCURRENCY = 8;
const API_TIMEOUT_SECONDS = 10;

export interface SupportBundleOptions extends RunOptions {
  /** A new `.tar.gz` file. By default it is named after the cluster and the time. */
  output?: string;
}

export interface SupportBundleResult {
  path: string;
  size: number;
  /** The nodes whose files it has. */
  nodes: string[];
  /** What could not be collected, and why. */
  missing: string[];
}

/** Saves the redacted logs and state of every host that responds, and of the API if it does. Changes nothing. */
export async function supportBundle(spec: Spec, options: SupportBundleOptions = {}): Promise<SupportBundleResult> {
  const createdAt = new Date().toISOString();
  const path = resolve(options.output ?? `${spec.name}-support-${createdAt.replace(/[-:]|\.\d+/g, "")}.tar.gz`);
  requireNewFile(path);
  const redactor = new Redactor();
  redactor.addSecrets(listKnownSecrets(spec));
  using writer = new BundleWriter(redactor);
  const failures: HawserError[] = [];
  const linuxNodes = spec.nodes.filter((node) => !isWindows(node));

  const nodes = await withRun(spec, options, async (run) => {
    /** Returns undefined if `collect` fails. */
    const tryCollect = <T>(subject: string, collect: () => Promise<T>): Promise<T | undefined> =>
      collect().catch((error) => {
        run.signal.throwIfAborted();
        return void failures.push(withErrorContext(subject, error));
      });
    const logins = await Promise.all(
      linuxNodes.map((node) => tryCollect(node.name, () => run.connections.connect(node))),
    );
    const hosts = logins.filter((host) => host !== undefined);
    if (hosts.length === 0) throw combineErrors(failures);

    // A host whose secrets are unknown is left out, since its files could not be redacted.
    const redactableHosts = await filterAsync(hosts, async (host) => {
      const values = await tryCollect(host.name, () => readOverrideSecrets(host));
      redactor.addSecrets(values ?? []);
      return values !== undefined;
    });
    // Nothing is written until the redactor has the values of Secrets.
    const [hasApi, clusterStatus] = await Promise.all([
      tryCollect("the Kubernetes API, and the values of Secrets for redaction", async () => {
        await withTimeout("the request", API_TIMEOUT_SECONDS, probeApi(run));
        await tryCollect("the values of Secrets, for redaction", async () =>
          redactor.addSecrets(await listSecretValues(run.kube)),
        );
        return true;
      }),
      tryCollect("status", () => status(spec, { signal: run.signal })),
    ]);
    if (clusterStatus) writer.addSpecJson("status.json", clusterStatus);
    const collectHosts = pLimit(HOST_CONCURRENCY).map(redactableHosts, (host) =>
      tryCollect(host.name, async () => {
        for (const [name, text] of Object.entries(await host.call("collectSupportFiles")))
          writer.addText(`hosts/${host.name}/${name}`, text);
        return host.name;
      }),
    );
    const [collectedNodes] = await Promise.all([
      collectHosts,
      ...Object.entries(hasApi ? RESOURCES : {}).map(([name, resource]) =>
        tryCollect(name, async () => writer.addJson(`cluster/${name}.json`, await listResource(run.kube, resource))),
      ),
    ]);
    return collectedNodes.filter((name) => name !== undefined);
  });

  const missing = failures.map(({ message }) => redactor.redact(message));
  writer.addSpecJson("spec.json", spec);
  writer.addJson("summary.json", { hawser: manifest.version, cluster: spec.name, createdAt, nodes, missing });
  await writer.save(path);
  return { path, size: statSync(path).size, nodes, missing };
}

/** The values on the host, which may differ from those that the operator's environment has now. */
async function readOverrideSecrets(host: Host): Promise<string[]> {
  const contents = await host.call("readFiles", { paths: [PATHS.secretValues] });
  return JSON.parse(contents[PATHS.secretValues] ?? "[]");
}

function requireNewFile(path: string): void {
  if (existsSync(path)) throw new UsageError(`${path} exists.`, { fix: "Name a new file." });
  try {
    accessSync(dirname(path), constants.W_OK);
  } catch (cause) {
    throw new UsageError(`${path} cannot be written: ${getErrorMessage(cause)}`, { fix: "Name another path.", cause });
  }
}

/** One attempt on each control plane, since `run.kube` would retry every request for a long time. */
async function probeApi({ spec, connections }: Run): Promise<void> {
  const hosts = spec.nodes.filter((node) => isControlPlane(node) && connections.has(node.name));
  const probes = hosts.map(async ({ name }) => {
    const request = { method: "GET", path: "/api/v1/namespaces/kube-system" } as const;
    const { status } = await connections.host(name).call("sendKubeRequest", request);
    if (status >= 300) throw new HawserError(`${name} responded with HTTP ${status}`);
  });
  return Promise.any(probes).catch(({ errors: [error] }: AggregateError) => {
    throw error ?? new HawserError("no control plane is reachable");
  });
}
