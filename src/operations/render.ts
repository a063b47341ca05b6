import { mapValues } from "es-toolkit";
import { withExpansions } from "../addons/expand.ts";
import { ASSUMPTIONS, buildAssumedFacts } from "../blueprint/assumed-facts.ts";
import { compileBlueprint, compileWindowsWorkers } from "../blueprint/compile.ts";
import type { Release } from "../blueprint/release.ts";
import type { Facts, HostFile } from "../blueprint/types.ts";
import type { Flow } from "../firewall/flow.ts";
import { resolveSpec } from "../inventory/resolution.ts";
import { getFileMode } from "../plan/diff/hosts.ts";
import { withoutSecretData } from "../plan/diff/objects.ts";
import type { Spec } from "../spec/index.ts";
import { withoutSecretValues } from "../spec/secret-values.ts";
import type { KubeObject } from "../util/kube-object.ts";

export interface RenderedHost {
  files: { path: string; content: string; mode: string }[];
  artifacts: { name: string; version: string; url: string }[];
  images: string[];
  /** For a Windows worker: what must be able to reach it. */
  flows?: Flow[];
}

export interface Rendering {
  spec: Spec;
  /** The values assumed for facts that must be read from hosts. */
  assumptions: string[];
  flows: Flow[];
  hosts: Record<string, RenderedHost>;
  /** Upstream manifests and charts, and add-ons. Their objects are among `objects` only once expanded. */
  releases: Release[];
  objects: KubeObject[];
}

/** The blueprint, without secrets. It contacts nothing, and the same spec always returns the same result. */
export function render(writtenSpec: Spec): Rendering {
  const spec = withoutSecretValues(writtenSpec);
  return buildRendering(spec, buildAssumedFacts(spec));
}

/** Like `render`, with the objects of every release. It downloads those that are not in the bundle or the cache. */
export async function renderExpanded(writtenSpec: Spec, { signal }: { signal?: AbortSignal } = {}): Promise<Rendering> {
  const { openBundle } = await import("../artifacts/bundle.ts");
  const bundle = writtenSpec.artifacts.bundle ? await openBundle(writtenSpec.artifacts.bundle) : undefined;
  const spec = withoutSecretValues(bundle ? resolveSpec(writtenSpec, { states: [], bundle }).spec : writtenSpec);
  return buildRendering(spec, await withExpansions(spec, buildAssumedFacts(spec), { cluster: "none", bundle, signal }));
}

function buildRendering(spec: Spec, facts: Facts): Rendering {
  const { flows, hosts, releases, objects } = compileBlueprint(spec, facts);
  const windows = compileWindowsWorkers(spec, facts).map(({ name, files, flows }) => [
    name,
    { files: files.map(toRenderedFile), artifacts: [], images: [], flows },
  ]);
  return {
    spec,
    assumptions: ASSUMPTIONS,
    flows,
    hosts: {
      ...mapValues(hosts, ({ files, artifacts, images }) => ({
        files: files.map(toRenderedFile),
        artifacts: artifacts.map(({ name, version, url }) => ({ name, version, url })),
        images,
      })),
      ...Object.fromEntries(windows),
    },
    releases,
    objects: [...objects, ...Object.values(facts.charts ?? {}).flat()].map((object) => withoutSecretData(object)),
  };
}

function toRenderedFile(file: HostFile): RenderedHost["files"][number] {
  return { path: file.path, content: file.content, mode: getFileMode(file).toString(8).padStart(4, "0") };
}
