import { openBundle } from "../artifacts/bundle.ts";
import { findBundledKubernetes } from "../artifacts/bundle-versions.ts";
import { findMinorEntry, getDefaultKubernetesVersion } from "../catalog/index.ts";
import { getErrorMessage, UsageError } from "../util/errors.ts";
import { PACKAGED_KUBERNETES } from "./defaults.ts";
import { type LabRecord, MAX_HOSTS, recordSchema } from "./layout.ts";
import { PLATFORM } from "./packages/sources.ts";
import { isInstalled, type Report } from "./system.ts";

export type LabTopology = Pick<LabRecord, "controlPlanes" | "workers" | "extraHosts" | "kubernetes" | "source">;

export interface LabOptions extends Partial<LabTopology> {
  dir?: string;
  /** A bundle to install from, in place of one that the lab builds. */
  bundle?: string;
  report?: Report;
}

const RULES: Record<keyof LabTopology, string> = {
  controlPlanes: `--control-planes takes a number from 1 to ${MAX_HOSTS.controlPlanes}`,
  workers: `--workers takes a number from 0 to ${MAX_HOSTS.workers}`,
  extraHosts: "Extra hosts need distinct lower-case names of up to 15 characters, other than lo, cp-N and w-N",
  kubernetes: `--kubernetes takes a minor of the catalog, or a full version such as ${PACKAGED_KUBERNETES}`,
  source: "--source takes packages or upstream",
};

/** The requested topology. An omitted option takes its value from `existing`, or else the default. */
export async function resolveTopology(options: LabOptions, existing?: LabTopology): Promise<LabTopology> {
  const bundled = options.bundle === undefined ? undefined : await readBundledKubernetes(options.bundle, options);
  const source =
    (bundled ? "bundle" : options.source) ??
    existing?.source ??
    ((await isInstalled("micromamba")) ? "packages" : "upstream");
  if (source === "bundle" && !bundled && !existing) throw new UsageError("--bundle is needed for the source `bundle`.");
  const topology: LabTopology = {
    controlPlanes: options.controlPlanes ?? existing?.controlPlanes ?? 1,
    workers: options.workers ?? existing?.workers ?? 2,
    extraHosts: options.extraHosts ?? existing?.extraHosts ?? [],
    kubernetes:
      bundled ??
      parseKubernetes(options.kubernetes) ??
      existing?.kubernetes ??
      (source === "packages" ? PACKAGED_KUBERNETES : getDefaultKubernetesVersion()),
    source,
  };
  for (const field of Object.keys(RULES) as (keyof LabTopology)[]) {
    if (!recordSchema.shape[field].safeParse(topology[field]).success) {
      throw new UsageError(`${RULES[field]}, not ${topology[field]}.`);
    }
  }
  return topology;
}

function parseKubernetes(text: string | undefined): string | undefined {
  const version = text?.replace(/^v/, "");
  return (version && /^1\.\d+$/.test(version) && findMinorEntry(version)?.version) || version;
}

async function readBundledKubernetes(path: string, { kubernetes, source }: LabOptions): Promise<string> {
  if (source && source !== "bundle") throw new UsageError(`--bundle and --source ${source} exclude each other.`);
  const bundle = await openBundle(path).catch((cause: unknown) => {
    throw new UsageError(`--bundle: ${getErrorMessage(cause)}`, {
      fix: "Name an archive that `hawser bundle` wrote.",
      cause,
    });
  });
  const version = findBundledKubernetes({
    ...bundle,
    files: bundle.files.filter(({ arch }) => arch === PLATFORM.arch),
  });
  if (!version) {
    throw new UsageError(`The bundle ${path} has no kubelet for ${PLATFORM.arch}.`, {
      fix: `Make it with \`hawser bundle --arch ${PLATFORM.arch}\`.`,
    });
  }
  if (kubernetes && !`${version}.`.startsWith(`${kubernetes.replace(/^v/, "")}.`)) {
    throw new UsageError(`The bundle ${path} holds Kubernetes ${version}, not ${kubernetes}.`, {
      fix: "Leave --kubernetes out.",
    });
  }
  return version;
}
