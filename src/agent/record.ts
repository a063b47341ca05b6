import { mkdirSync } from "node:fs";
import { PATHS } from "../protocol/paths.ts";
import { type HostRecord, RECORD_FORMAT } from "../state/host-record.ts";
import { HawserError } from "../util/errors.ts";
import { readText, writeText } from "./files.ts";

export function readRecord(): HostRecord | undefined {
  const record = readState<HostRecord>(PATHS.record);
  if (record && !(record.format <= RECORD_FORMAT)) {
    throw new HawserError(
      `a newer Hawser manages this host (record format ${record.format}; this one reads ${RECORD_FORMAT})`,
      {
        fix: "Upgrade Hawser.",
      },
    );
  }
  return record;
}

export function readState<T>(path: string): T | undefined {
  const text = readText(path);
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch (cause) {
    throw new HawserError(`${path} is damaged`, { fix: "Restore it, or rebuild the host and use --replace.", cause });
  }
}

export function writeState(path: string, value: unknown): void {
  mkdirSync(PATHS.state, { recursive: true, mode: 0o700 });
  writeText(path, JSON.stringify(value), 0o600, { durable: true });
}

export function startRecord(before: HostRecord["before"]): void {
  const lists = { programs: [], modules: [], sysctls: [], units: [], folders: [], pending: [] };
  const cleanupTargets = { links: [], tables: [], chains: [], paths: [] };
  writeState(PATHS.record, {
    format: RECORD_FORMAT,
    ...lists,
    artifacts: {},
    files: {},
    leftovers: cleanupTargets,
    before,
  } satisfies HostRecord);
}

export function requireRecord(): HostRecord {
  const record = readRecord();
  if (!record) throw new HawserError(`${PATHS.record} no longer exists`, { fix: "Run again." });
  return record;
}

/** Synchronous, so that calls which overlap cannot lose each other's changes. */
export function updateRecord(change: (record: HostRecord) => void): void {
  const record = requireRecord();
  const before = JSON.stringify(record);
  change(record);
  if (JSON.stringify(record) !== before) writeState(PATHS.record, record);
}
