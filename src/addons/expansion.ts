import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type DownloadSettings, getCacheDirectory } from "../artifacts/download.ts";
import type { Release } from "../blueprint/release.ts";
import { writeAtomically } from "../util/atomic-write.ts";
import { UsageError } from "../util/errors.ts";
import type { KubeObject } from "../util/kube-object.ts";
import { decodeText, type SourceFile } from "./content.ts";
import { parseManifest } from "./manifest.ts";

export function expandManifests(files: SourceFile[], { source }: Release): KubeObject[] {
  const objects = files.flatMap((file) => {
    const path = "url" in source ? source.url : file.path;
    return parseManifest(decodeText({ ...file, path }), path, { uniqueKeys: "path" in source });
  });
  return requireObjects(objects);
}

/** An empty file is more often a mistake than a request to prune every object. */
export function requireObjects(objects: KubeObject[]): KubeObject[] {
  if (objects.length > 0) return objects;
  throw new UsageError("the source contains no Kubernetes object", {
    fix: "Check the source. To delete the add-on, remove its entry from addons and use --remove-addon.",
  });
}

export function parseChartOutput(text: string): KubeObject[] {
  return parseManifest(text, "the chart's output", { uniqueKeys: false });
}

/** Between two renders, so that a timestamp differs and is detected as generated. */
export function waitForNextSecond(): Promise<void> {
  return sleep(1000 - (Date.now() % 1000));
}

export async function renderTwice(render: () => Promise<KubeObject[]>): Promise<[KubeObject[], KubeObject[]]> {
  const first = await render();
  await waitForNextSecond();
  return [first, await render()];
}

/** Expansions by the digest of their inputs, so that a run with unchanged inputs starts no Helm and parses no YAML. */
export class ExpansionCache {
  private readonly settings: DownloadSettings;

  constructor(settings: DownloadSettings) {
    this.settings = settings;
  }

  read(inputDigest: string): Promise<KubeObject[] | undefined> {
    return readFile(this.getEntryPath(inputDigest), "utf8")
      .then(JSON.parse)
      .catch(() => undefined);
  }

  /** Does nothing if a Secret among `objects` has data. */
  async write(inputDigest: string, objects: KubeObject[]): Promise<void> {
    if (objects.some(({ kind, data }) => kind === "Secret" && Object.keys(Object(data)).length > 0)) return;
    const text = JSON.stringify(objects);
    // If the cache is not writable, the next run is only slower.
    await writeAtomically(this.getEntryPath(inputDigest), (temporaryPath) =>
      writeFile(temporaryPath, text, { mode: 0o600 }),
    ).catch(() => {});
  }

  private getEntryPath(inputDigest: string): string {
    return join(getCacheDirectory(this.settings), "expansions", `${inputDigest}.json`);
  }
}
