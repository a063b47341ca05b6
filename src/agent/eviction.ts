/** A kubelet reports pressure only some seconds after its start, by when the next nodes would have the change too. */

import { statfsSync } from "node:fs";
import { freemem, totalmem } from "node:os";
import { attempt, differenceWith, isEqual } from "es-toolkit";
import { parse } from "yaml";
import type { HostFile } from "../blueprint/types.ts";
import { PATHS } from "../protocol/paths.ts";
import { HawserError } from "../util/errors.ts";
import { readText } from "./files.ts";

type Threshold = [signal: string, quantity: string];

interface Usage {
  available: number;
  capacity: number;
}

const SIGNAL = /^(memory|nodefs|imagefs)\.(available|inodesFree)$/;

function parseThresholds(path: string, content: string): Threshold[] {
  if (path === PATHS.kubeletConfig) {
    const { evictionHard = {}, evictionSoft = {} } = parse(content) ?? {};
    return [evictionHard, evictionSoft].flatMap((thresholds) => Object.entries<string>(thresholds));
  }
  const matches = path === PATHS.kubeletFlags ? content.matchAll(/([a-z]+\.[a-zA-Z]+)<([\w.%]+)/g) : [];
  return Array.from(matches, ([, signal = "", quantity = ""]) => [signal, quantity]);
}

/** The kubelet takes 0% and 100% to mean that the signal is off. */
export function isThresholdMet(quantity: string, { available, capacity }: Usage): boolean {
  const [, number = "0", unit = "", isBinary] = /^([\d.]+)(%|[kKMGT]?)(i?)$/.exec(quantity) ?? [];
  if (unit === "%") return number !== "100" && available < (capacity * Number(number)) / 100;
  const exponent = unit ? "KMGT".indexOf(unit.toUpperCase()) + 1 : 0;
  return available < Number(number) * (isBinary ? 1024 : 1000) ** exponent;
}

function measureUsage(signal: string): Usage {
  if (signal.startsWith("memory")) return { available: freemem(), capacity: totalmem() };
  const { bavail, blocks, bsize, ffree, files } = statfsSync(signal.startsWith("nodefs") ? PATHS.kubelet : "/var/lib");
  return signal.endsWith("inodesFree")
    ? { available: ffree, capacity: files }
    : { available: bavail * bsize, capacity: blocks * bsize };
}

/** Throws if a threshold that `file` adds to a running kubelet's settings is met already. */
export function checkEvictionThresholds({ path, content }: HostFile): void {
  const thresholds = parseThresholds(path, content).filter(([signal]) => SIGNAL.test(signal));
  const currentContent = thresholds.length > 0 ? readText(path) : undefined;
  if (currentContent === undefined) return;
  // The current file may have been edited by hand into anything.
  const [, currentThresholds] = attempt(() => parseThresholds(path, currentContent));
  for (const [signal, quantity] of differenceWith(thresholds, currentThresholds ?? thresholds, isEqual)) {
    const usage = measureUsage(signal);
    if (!isThresholdMet(String(quantity), usage)) continue;
    throw new HawserError(
      `the eviction threshold ${signal}<${quantity} would evict pods at once: ${usage.available} of ${usage.capacity} are available`,
    );
  }
}
