/** registries.yaml and a `manifests` directory, in the directory of a node's config.yaml. */
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { uniq } from "es-toolkit";
import { UsageError } from "../../util/errors.ts";
import type { Draft } from "../draft.ts";
import { type Manifest, parseManifests, readSources } from "../manifests.ts";
import { convertObjects } from "../objects.ts";
import { convertLogin, convertRke2Mirrors, convertTls } from "../registries.ts";
import { isDirectory, parseMapping, readSource, type Source } from "../source.ts";
import { type Config, REGISTRIES_FILE } from "./files.ts";

/** `paths` are the command's arguments. Call after `ingress.controller` is set. */
export async function convertAdjacentFiles(draft: Draft, paths: string[], configs: Config[]): Promise<void> {
  const localConfigs = configs.filter(({ file }) => file !== "-");
  const directories = uniq([...paths.filter(isDirectory), ...localConfigs.map(({ file }) => dirname(file))]);
  const findFiles = (name: string): string[] =>
    uniq(directories.map((directory) => join(directory, name))).filter((path) => existsSync(path));

  const registryFiles = new Set(findFiles(REGISTRIES_FILE));
  for (const setting of configs.map((config) => config.get("private-registry"))) {
    const path = setting.text();
    const copies = path ? findFiles(basename(path)) : [];
    for (const copy of copies) registryFiles.add(copy);
    if (copies.length === 0) setting.skip("copy that file into the directory of config.yaml, and import again", "high");
  }
  for (const path of registryFiles) await convertRegistries(draft, path);

  const sources = await readSources(findFiles("manifests").filter(isDirectory));
  const manifests = sources.flatMap((source) => parseManifestsOrNote(draft, source));
  // RKE2 writes a HelmChart for each of its own components.
  const isBuiltIn = (kind: string, name: string): boolean => kind === "HelmChart" && name.startsWith("rke2-");
  for (const { kind, name, root } of convertObjects(draft, manifests))
    if (!isBuiltIn(kind, name)) root.skip("if the object is still needed, put it in a file under addons");
}

/** The operator did not name this file, so a template or another malformed one does not fail the import. */
function parseManifestsOrNote(draft: Draft, source: Source): Manifest[] {
  try {
    return parseManifests(source, "rke2", draft);
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    draft.note(`${source.file} is not valid YAML, and is not read.`);
    return [];
  }
}

async function convertRegistries(draft: Draft, path: string): Promise<void> {
  const source = await readSource(path);
  const root = draft.open(parseMapping(source, "rke2", draft), { file: source.file });
  convertRke2Mirrors(draft, root.get("mirrors"));
  for (const [registry, config] of root.get("configs").entries()) {
    if (registry === "*") {
      config.skip("`registries` has no wildcard; add an entry for each registry", "high");
      continue;
    }
    convertLogin(draft, registry, config.get("auth", "username"), config.get("auth", "password"));
    convertTls(draft, registry, config.get("tls", "ca_file"), config.get("tls", "insecure_skip_verify"));
  }
}
