import { createReadStream, existsSync } from "node:fs";
import { copyFile, mkdtempDisposable, readdir, readFile, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { execa } from "execa";
import { entries } from "tar";
import { buildProxyEnvironment } from "../artifacts/access.ts";
import { resolveDownload } from "../artifacts/catalog.ts";
import { downloadFile, getCacheDirectory } from "../artifacts/download.ts";
import type { Arch, Artifact } from "../artifacts/types.ts";
import type { Release, ReleaseRef, RepositoryChart } from "../blueprint/release.ts";
import { locateHelm } from "../catalog/sources.ts";
import type { Spec } from "../spec/index.ts";
import { getVersions } from "../spec/versions.ts";
import { writeAtomically } from "../util/atomic-write.ts";
import { computeSha256 } from "../util/checksum.ts";
import { HawserError } from "../util/errors.ts";
import { requirePosix } from "../util/platform.ts";
import { type ApiAccess, startApiProxy } from "./api-proxy.ts";
import { listCredentials } from "./credentials.ts";
import { type PostRender, startPostRenderer } from "./post-renderer.ts";
import { redactSecretValues, redactValues } from "./redact.ts";
import { prepareChartPull } from "./repository-login.ts";
import { createNotInBundleError, type Origin, unpackFile } from "./store.ts";

export const THIS_MACHINE: { system: string; arch: Arch } = {
  system: process.platform,
  arch: process.arch === "arm64" ? "arm64" : "amd64",
};

/** Helm runs on the operator's machine, and never on a host. */
export function getHelmArtifact(spec: Spec, { system, arch } = THIS_MACHINE): Omit<Artifact, "install"> {
  const version = getVersions(spec).helm;
  const name = system === "linux" ? "helm" : `helm-${system}`;
  return { name, version, arch, ...resolveDownload(spec, locateHelm(version, arch, system)) };
}

interface RunOptions {
  /** Without it, Helm has no cluster. */
  api?: ApiAccess;
  postRender?: PostRender;
  input?: string;
  /** Their values are redacted in an error, as are `secretValues`. */
  valuesFiles?: string[];
  secretValues?: string[];
  /** From the inline values, and redacted like those of `valuesFiles`. */
  credentials?: string[];
}

const FIXES: Record<string, string> = {
  pull: "Check repo, chart and version, and the login if the repository needs one.",
  repo: "Check repo, username and password.",
  uninstall: "Run again. To skip a delete hook that keeps failing, run `helm uninstall --no-hooks` first.",
};

/** The pinned Helm, fetched on first use. It sees neither the operator's kubeconfig nor their Helm settings. */
export class Helm {
  private executablePath?: Promise<string>;
  private readonly origin: Origin;

  constructor(origin: Origin) {
    this.origin = origin;
  }

  /** Downloads or unpacks the executable, unless it is cached. */
  getExecutablePath(): Promise<string> {
    this.executablePath ??= installHelm(this.origin);
    return this.executablePath;
  }

  /** Runs `template`, `install` or `upgrade`, which is the first of `args`, and returns its output. */
  runOnChart(args: string[], chartPath: string, release: Release, options: RunOptions = {}): Promise<string> {
    const { name, namespace, values, valuesFiles } = release;
    const chartArgs = [
      ...[...args, name, chartPath, `--namespace=${namespace}`],
      // Helm splits this flag's value as CSV.
      ...valuesFiles.map((path) => `--values="${path.replaceAll('"', '""')}"`),
      "--values=-",
    ];
    return this.withTemporaryDirectory((home) =>
      this.run(chartArgs, home, {
        ...options,
        input: JSON.stringify(values),
        valuesFiles,
        credentials: listCredentials(values),
      }),
    );
  }

  async uninstall({ name, namespace }: ReleaseRef, api: ApiAccess, timeoutSeconds: number): Promise<void> {
    const args = ["uninstall", name, `--namespace=${namespace}`, `--timeout=${timeoutSeconds}s`];
    await this.withTemporaryDirectory((home) => this.run(args, home, { api }));
  }

  pull(source: RepositoryChart, path: string): Promise<void> {
    return this.withTemporaryDirectory(async (home) => {
      const { commands, login } = await prepareChartPull(source, this.origin.settings, home);
      for (const args of commands) await this.run(args, home, { credentials: login && [login.password] });
      const [archive = ""] = (await readdir(home)).filter((name) => name.endsWith(".tgz"));
      await copyFile(join(home, archive), path);
    });
  }

  private async withTemporaryDirectory<T>(callback: (directory: string) => Promise<T>): Promise<T> {
    await using directory = await mkdtempDisposable(join(tmpdir(), "hawser-helm-"));
    return await callback(directory.path);
  }

  private async run(args: string[], home: string, options: RunOptions = {}): Promise<string> {
    const { api, postRender, input = "", valuesFiles = [], secretValues = [], credentials = [] } = options;
    const { proxyUrl, noProxy, signal } = this.origin.settings;
    const executablePath = await this.getExecutablePath();
    const kubeconfigPath = join(home, "kubeconfig");
    await using _proxy = api && (await startApiProxy(api, kubeconfigPath));
    await using postRenderer = postRender && (await startPostRenderer(home, postRender));
    const env = {
      HOME: home,
      TZ: "UTC",
      KUBECONFIG: kubeconfigPath,
      ...buildProxyEnvironment({ proxyUrl, noProxy: [...noProxy] }),
      ...postRenderer?.env,
    };
    const result = await execa(executablePath, [...args, ...(postRenderer?.args ?? [])], {
      ...{ cwd: home, env, extendEnv: false, input, cancelSignal: signal, stripFinalNewline: false, reject: false },
      // Helm's own `--timeout` bounds each hook of a command that writes.
      timeout: api?.isWritable ? undefined : 300_000,
    });
    signal?.throwIfAborted();
    postRenderer?.throwIfFailed();
    if (!result.failed) return result.stdout;
    // `helm repo update` prints each repository's error to standard output, indented.
    const output = args[0] === "repo" ? (/^\t(.+)/m.exec(result.stdout)?.[1] ?? result.stderr) : result.stderr;
    const reason = output?.replace(/^Error: |^(Use --debug|level=WARN).*$/gm, "").trim() || result.shortMessage;
    const valuesTexts = await Promise.all(valuesFiles.map((path) => readFile(path, "utf8").catch(() => "")));
    const message = redactValues(redactSecretValues(String(reason), secretValues), [
      ...valuesTexts,
      JSON.stringify(credentials),
    ]);
    throw new HawserError(`helm ${args[0]} failed: ${message}`, {
      fix: FIXES[args[0] ?? ""] ?? "Check the chart and its values, then run again.",
    });
  }
}

async function installHelm({ spec, settings, bundle }: Origin): Promise<string> {
  requirePosix("run Helm");
  const release = getHelmArtifact(spec);
  const entry = bundle?.files.find(({ name, arch }) => name === release.name && arch === release.arch);
  if (bundle && !entry) throw createNotInBundleError(bundle, `Helm for ${THIS_MACHINE.system} on ${release.arch}`);
  const path = join(getCacheDirectory(settings), "helm", entry?.sha256 ?? computeSha256(release.url), "helm");
  if (existsSync(path)) return path;
  const file = await (bundle && entry ? unpackFile(bundle, entry, settings) : downloadFile(release, settings));
  await writeAtomically(path, async (temporaryPath) => {
    for await (const entry of entries(createReadStream(file), { strict: true })) {
      if (entry.type !== "File" || basename(entry.path) !== "helm") continue;
      await writeFile(temporaryPath, entry.body, { mode: 0o755 });
      return;
    }
    throw new HawserError(`${file} contains no executable named helm`);
  });
  return path;
}
