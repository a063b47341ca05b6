import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Tree } from "../../spec/read/tree.ts";
import { UsageError } from "../../util/errors.ts";
import type { Draft } from "../draft.ts";
import type { Setting } from "../setting.ts";
import { createWrongKindError, isDirectory, listEntryNames, parseMapping, readSource, type Source } from "../source.ts";

/** One node's settings, with its drop-in files merged. */
export interface Config {
  file: string;
  keys: string[];
  get: (key: string) => Setting;
}

export const REGISTRIES_FILE = "registries.yaml";

const MAIN = "config.yaml";
const YAML = /\.ya?ml$/i;
const KNOWN_KEY =
  /^(cni|profile|server|token|disable|selinux|debug|data-dir|(tls|node|cluster|service|write|disable|etcd|kube|kubelet|agent|token|ingress|cloud|system|private|protect|bind|advertise|secrets|enable|audit|pod|container|control|embedded)-[a-z\d-]+)\+?$/;

/** A path is one node's file or directory, or a directory with one of those for each node. */
export async function readConfigs(paths: string[], draft: Draft): Promise<Config[]> {
  const configs: Config[] = [];
  for (const main of paths.flatMap(listMainFiles)) {
    const dropIns = listEntryNames(`${main}.d`).filter((name) => YAML.test(name));
    const files = dropIns.map((name) => join(`${main}.d`, name)).filter((file) => !isDirectory(file));
    const sources: Source[] = [];
    for (const file of files.length > 0 && !existsSync(main) ? files : [main, ...files])
      sources.push(await readSource(file));
    configs.push(mergeSources(main, sources, draft));
  }
  return configs;
}

function listMainFiles(path: string): string[] {
  if (!isDirectory(path)) return [path];
  if (/\.ya?ml\.d\/?$/.test(path)) return [path.replace(/\.d\/?$/, "")];
  const isNodeDirectory = (directory: string): boolean =>
    [MAIN, `${MAIN}.d`].some((name) => existsSync(join(directory, name)));
  if (isNodeDirectory(path)) return [join(path, MAIN)];
  const entries = listEntryNames(path).flatMap((name) => (name === REGISTRIES_FILE ? [] : join(path, name)));
  const found = entries.flatMap((entry) =>
    isNodeDirectory(entry) ? join(entry, MAIN) : YAML.test(entry) ? entry : [],
  );
  if (found.length > 0) return found;
  throw new UsageError(`${path} contains no ${MAIN}`, { fix: "Name a copy of a server's /etc/rancher/rke2." });
}

/** A later value replaces an earlier one, lists included, unless its key ends in `+`. */
function mergeSources(file: string, sources: Source[], draft: Draft): Config {
  const merged = new Map<string, { tree: Tree; file: string }>();
  const toList = (tree?: Tree): Tree[] => (Array.isArray(tree?.value) ? tree.value : tree ? [tree] : []);
  for (const source of sources) {
    const { value } = parseMapping(source, "rke2", draft);
    const keys = [...value.keys()];
    const isOtherKind =
      ["nodes", "kind", "all"].some((key) => value.has(key)) || !keys.some((key) => KNOWN_KEY.test(key));
    if (isOtherKind && (sources.length === 1 || (source.file === file && keys.length > 0))) {
      throw createWrongKindError(source, "rke2", "the top-level keys are not RKE2 settings");
    }
    for (const [rawKey, tree] of value) {
      const key = rawKey.replace(/\+$/, "");
      const all =
        key === rawKey ? tree : { line: tree.line, value: [...toList(merged.get(key)?.tree), ...toList(tree)] };
      merged.set(key, { tree: all, file: source.file });
    }
  }
  const settings = new Map(
    [...merged].map(([key, entry]) => [key, draft.open(entry.tree, { file: entry.file }, [key])]),
  );
  return {
    file,
    keys: [...merged.keys()],
    get: (key) => settings.get(key) ?? draft.open({ value: null }, { file }, [key]),
  };
}
