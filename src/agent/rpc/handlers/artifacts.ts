import { constants, copyFileSync, mkdirSync, readdirSync, renameSync, rmSync, statSync, truncateSync } from "node:fs";
import { open } from "node:fs/promises";
import { basename, join } from "node:path";
import { union } from "es-toolkit";
import type { Access } from "../../../artifacts/access.ts";
import { fetchVerified } from "../../../artifacts/fetch.ts";
import type { Artifact } from "../../../artifacts/types.ts";
import type { HostArtifact } from "../../../blueprint/types.ts";
import { PATHS } from "../../../protocol/paths.ts";
import { getCacheName } from "../../../protocol/rpc.ts";
import { computeFileSha256 } from "../../../util/checksum.ts";
import { HawserError } from "../../../util/errors.ts";
import { runCommand, signal } from "../../command.ts";
import { replaceAtomically } from "../../files.ts";
import { backUpOriginals } from "../../ownership.ts";
import { updateRecord } from "../../record.ts";
import { restoreSelinuxLabels } from "./apply.ts";

/** A file has its name in the cache only once it has been verified. */
export function getCachePath(name: string): string {
  mkdirSync(PATHS.cache, { recursive: true });
  return join(PATHS.cache, name);
}

export async function download({ artifact, access }: { artifact: Artifact; access: Access }): Promise<void> {
  await fetchVerified(artifact, getCachePath(getCacheName(artifact)), access, signal);
}

export async function upload({ name, offset }: { name: string; offset: number }, payload: Buffer): Promise<void> {
  const file = await open(getCachePath(`${name}.part`), constants.O_WRONLY | constants.O_CREAT, 0o600);
  try {
    for (let writtenByteCount = 0; writtenByteCount < payload.length;) {
      writtenByteCount += (
        await file.write(payload, writtenByteCount, payload.length - writtenByteCount, offset + writtenByteCount)
      ).bytesWritten;
    }
  } finally {
    await file.close();
  }
}

export async function finishUpload({
  name,
  sha256,
  size,
}: {
  name: string;
  sha256: string;
  size: number;
}): Promise<void> {
  const part = getCachePath(`${name}.part`);
  // An earlier attempt may have left a longer file.
  truncateSync(part, size);
  if ((await computeFileSha256(part)) !== sha256) {
    rmSync(part);
    throw new HawserError(`${name} does not match its checksum`, {
      fix: "The source is damaged. Copy or create it again.",
    });
  }
  renameSync(part, getCachePath(name));
}

export function readFileStamp(path: string): string {
  const stats = statSync(path, { throwIfNoEntry: false });
  return stats ? `${stats.size} ${Math.floor(stats.mtimeMs / 1000)} ${stats.mode.toString(8)}` : "absent";
}

/** Moves `artifacts` from the cache to their installation paths. */
export async function installArtifacts({ artifacts }: { artifacts: HostArtifact[] }): Promise<void> {
  for (const artifact of artifacts) {
    const source = getCachePath(getCacheName(artifact));
    const extractDirectory = `${source}.unpacked`;
    try {
      await installExecutables(artifact, await extractExecutables(artifact, source, extractDirectory));
    } finally {
      rmSync(extractDirectory, { recursive: true, force: true });
    }
    rmSync(source);
  }
}

/** Returns the source path of each executable, by destination path. */
async function extractExecutables(
  { install }: Artifact,
  source: string,
  extractDirectory: string,
): Promise<Map<string, string>> {
  if ("path" in install) return new Map([[install.path, source]]);
  mkdirSync(extractDirectory, { recursive: true });
  await runCommand("tar", [
    "--extract",
    "--gzip",
    "--no-same-owner",
    "--file",
    source,
    "--directory",
    extractDirectory,
  ]);
  const executables = readdirSync(extractDirectory, { recursive: true, encoding: "utf8" })
    .map((name) => join(extractDirectory, name))
    .filter((path) => statSync(path).isFile() && statSync(path).mode & 0o100)
    .filter((path) => install.only?.includes(basename(path)) ?? true);
  return new Map(executables.map((path) => [join(install.directory, basename(path)), path]));
}

async function installExecutables(
  { name, version, restarts = [] }: HostArtifact,
  executables: Map<string, string>,
): Promise<void> {
  const paths = [...executables.keys()];
  const recordArtifact = (getStamp: (path: string) => string): void =>
    updateRecord((record) => {
      backUpOriginals(record, paths);
      const all = union(Object.keys(record.artifacts[name]?.files ?? {}), paths);
      record.artifacts[name] = { version, files: Object.fromEntries(all.map((path) => [path, getStamp(path)])) };
      record.pending = union(record.pending, restarts);
    });
  recordArtifact(() => "unfinished");
  for (const [path, sourcePath] of executables)
    replaceAtomically(path, 0o755, (temporaryPath) =>
      copyFileSync(sourcePath, temporaryPath, constants.COPYFILE_FICLONE),
    );
  await restoreSelinuxLabels(paths);
  recordArtifact(readFileStamp);
}
