import { createHash } from "node:crypto";
import { list, type ReadEntry } from "tar";
import * as z from "zod";
import { getErrorMessage, HawserError } from "../../util/errors.ts";
import { parseApplied } from "../applied.ts";
import { BACKUP_FORMAT, type Backup, type BackupManifest, ENTRIES } from "./format.ts";

const MAX_TEXT_BYTES = 64 * 2 ** 20;

const manifestSchema: z.ZodType<BackupManifest> = z.object({
  format: z.int(),
  cluster: z.object({ name: z.string(), caFingerprint: z.string() }),
  takenAt: z.string(),
  kubernetes: z.string(),
  etcd: z.string().optional(),
  fromRunningEtcd: z.boolean(),
  sha256: z.record(z.string(), z.string()),
});

/** Reads a backup and verifies every entry. The database is hashed as a stream, not buffered. */
export async function readBackup(path: string): Promise<Backup> {
  const createInvalidBackupError = (reason: string): HawserError =>
    new HawserError(`${path} is not a complete backup: ${reason}`, {
      fix: "Use another copy, or a snapshot from a control plane's backup directory.",
    });
  const { texts, checksums } = await scanArchive(path).catch((error) =>
    Promise.reject(createInvalidBackupError(getErrorMessage(error))),
  );
  const rawManifest = parseJson(texts.get(ENTRIES.manifest));
  const format = z.object({ format: z.int() }).safeParse(rawManifest).data?.format ?? 0;
  if (format > BACKUP_FORMAT) {
    throw new HawserError(`${path} has format ${format}, and this Hawser reads ${BACKUP_FORMAT}.`, {
      fix: "Upgrade Hawser.",
    });
  }
  const manifest = manifestSchema.safeParse(rawManifest).data;
  if (!manifest) throw createInvalidBackupError(`${ENTRIES.manifest} is missing or invalid`);
  const names = new Set([ENTRIES.database, ENTRIES.applied, ...Object.keys(manifest.sha256)]);
  const invalidEntry = [...names].find((name) => !checksums.has(name) || checksums.get(name) !== manifest.sha256[name]);
  if (invalidEntry)
    throw createInvalidBackupError(`${invalidEntry} is ${checksums.has(invalidEntry) ? "damaged" : "missing"}`);
  const pki = [...names].filter((name) => /^pki\/(etcd\/)?\w[\w.-]*$/.test(name));
  return {
    manifest,
    applied: parseApplied(parseJson(texts.get(ENTRIES.applied)), `${ENTRIES.applied} in ${path}`),
    pki: Object.fromEntries(pki.map((name) => [name.slice(ENTRIES.pki.length), texts.get(name) ?? ""])),
  };
}

async function scanArchive(file: string): Promise<Record<"texts" | "checksums", Map<string, string>>> {
  const [texts, checksums] = [new Map<string, string>(), new Map<string, string>()];
  let remainingBytes = MAX_TEXT_BYTES;
  const onEntry = async (entry: ReadEntry): Promise<void> => {
    const hash = createHash("sha256");
    const chunks: Uint8Array[] = [];
    const isBuffered = entry.path !== ENTRIES.database && entry.size <= remainingBytes;
    if (isBuffered) remainingBytes -= entry.size;
    for await (const chunk of entry.body) {
      hash.update(chunk);
      if (isBuffered) chunks.push(Buffer.from(chunk));
    }
    checksums.set(entry.path, hash.digest("hex"));
    texts.set(entry.path, Buffer.concat(chunks).toString());
  };
  await list({ file, strict: true, onEntry });
  return { texts, checksums };
}

function parseJson(text = ""): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
