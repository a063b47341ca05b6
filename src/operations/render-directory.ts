import { existsSync, mkdirSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, resolve, sep } from "node:path";
import { listDirectory, readText } from "../agent/files.ts";
import { getObjectKey } from "../blueprint/objects.ts";
import { UsageError } from "../util/errors.ts";
import { joinLines, toYaml } from "../util/formats.ts";
import type { Rendering } from "./render.ts";

/** Lists what the last rendering wrote, so that the next replaces those files and no others. */
const INDEX_FILE = ".hawser-render";

function buildFileMap({ spec, assumptions, flows, hosts, releases, objects }: Rendering): Map<string, string> {
  const escapeFileName = (key: string): string =>
    key.replaceAll("/", "_").replace(/[^\w.-]/g, (character) => `%${character.charCodeAt(0).toString(16)}`);
  return new Map([
    ["spec.yaml", toYaml(spec)],
    ["flows.yaml", toYaml(flows)],
    ["assumptions.txt", joinLines(...assumptions)],
    ...releases.map((release) => [`releases/${release.name}.yaml`, toYaml(release)] as const),
    ...objects.map((object) => [`objects/${escapeFileName(getObjectKey(object))}.yaml`, toYaml(object)] as const),
    ...Object.entries(hosts).flatMap(([name, { files, artifacts, images }]) => [
      [`hosts/${name}/downloads.yaml`, toYaml({ artifacts, images })] as const,
      ...files.map(({ path, content }) => [`hosts/${name}${path.replace(/^C:/, "")}`, content] as const),
    ]),
  ]);
}

/** Returns the number of files written. */
export function writeRendering(rendering: Rendering, directory: string): number {
  const root = resolve(directory);
  const files = buildFileMap(rendering);
  const previousFiles = new Set(
    readText(join(root, INDEX_FILE))
      ?.split(/\r?\n/)
      .filter((name) => resolve(root, name).startsWith(root + sep)),
  );
  const unmanagedFile = [...files.keys()].find((name) => !previousFiles.has(name) && existsSync(join(root, name)));
  if (unmanagedFile)
    throw new UsageError(`${join(directory, unmanagedFile)} exists, and no rendering wrote it.`, {
      fix: "Name another directory.",
    });

  mkdirSync(root, { recursive: true });
  const writeIndex = (names: Iterable<string>): void =>
    writeFileSync(join(root, INDEX_FILE), `${[...names].sort().join("\n")}\n`);
  writeIndex(new Set([...previousFiles, ...files.keys()]));
  for (const name of [...previousFiles].filter((name) => !files.has(name))) {
    rmSync(resolve(root, name), { force: true });
    for (
      let parent = dirname(resolve(root, name));
      parent !== root && existsSync(parent) && listDirectory(parent).length === 0;
      parent = dirname(parent)
    )
      rmdirSync(parent);
  }
  for (const [name, content] of files) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  writeIndex(files.keys());
  return files.size;
}
