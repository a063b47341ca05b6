/** Validates new configuration with the executables that read it, before anything restarts. */
import { randomUUID } from "node:crypto";
import { existsSync, rmSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import type { V1Container, V1PodSpec, V1VolumeMount } from "@kubernetes/client-node";
import { difference } from "es-toolkit";
import { type HostFile, STAGED_FILE } from "../blueprint/types.ts";
import { getErrorMessage, HawserError } from "../util/errors.ts";
import { formatLogExcerpt } from "../util/log-excerpt.ts";
import { runCommand, splitLines } from "./command.ts";
import { runCtr } from "./cri.ts";
import { writeText } from "./files.ts";

const REJECTED_FLAG = /unknown flag|flag provided but not defined|invalid (argument|(boolean )?value) "/;

/** The whole of stderr: a usage text may follow the line that matters. */
const readStderr = (error: Error): string[] => splitLines(getErrorMessage(error.cause)).slice(1);

export async function validateStagedFile({ path, content, validateCommand = [] }: HostFile): Promise<void> {
  // Beside the real one, so that relative paths in it resolve alike.
  const stagedPath = join(dirname(path), `.${basename(path)}.staged`);
  const [executable, ...args] = validateCommand.map((word) => (word === STAGED_FILE ? stagedPath : word));
  if (!executable) return;
  writeText(stagedPath, content, 0o600);
  try {
    await runCommand(executable, args);
  } catch (cause) {
    const excerpt = formatLogExcerpt(readStderr(cause as Error));
    throw new HawserError(`${basename(executable)} rejects the new ${path}:${excerpt}`, { cause });
  } finally {
    rmSync(stagedPath, { force: true });
  }
}

/** The controller manager reads some of these only once it leads, which it may not do during its health gate. */
export function checkFileFlags(
  running: V1Container | undefined,
  { containers: [next], volumes = [] }: V1PodSpec,
): void {
  for (const flag of difference(next?.command ?? [], running?.command ?? [])) {
    const path = /^--(?:[\w-]+-(?:file|config)|[\w-]*kubeconfig|config)=(\/[^,]+)$/.exec(flag)?.[1];
    const isMounted = ({ name, mountPath }: V1VolumeMount): boolean => {
      const source = volumes.find((volume) => volume.name === name)?.hostPath?.path;
      const relativePath = relative(mountPath, path ?? "");
      return !relativePath.startsWith("..") && (!source || existsSync(join(source, relativePath)));
    };
    if (!path || next?.volumeMounts?.some(isMounted)) continue;
    throw new HawserError(`${next?.name} has the flag ${flag}, and no volume of its pod holds that file`, {
      fix: "Put the file on every control plane, and mount it with extraVolumes.",
    });
  }
}

/** Any failure other than a rejected flag is left to the health gate. */
export async function validateNewFlags(running: V1Container | undefined, next: V1Container): Promise<void> {
  const [executable = "", ...flags] = next.command ?? [];
  const newFlags = difference(flags, running?.image === next.image ? (running?.command ?? []) : []);
  if (newFlags.length === 0) return;
  const container = ["run", "--rm", "--read-only", "--cgroup=", next.image ?? "", `hawser-flags-${randomUUID()}`];
  const stderr = await runCtr(...container, executable, ...newFlags, "--version").then(() => [], readStderr);
  const rejection = stderr.find((line) => REJECTED_FLAG.test(line));
  if (rejection) throw new HawserError(`${executable} rejects its new flags:${formatLogExcerpt([rejection])}`);
}
