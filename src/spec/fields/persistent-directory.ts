import type * as z from "zod";
import { parsed } from "../field.ts";
import { quoteValue, rejectValue } from "../problem.ts";

/** Emptied by `down`, or by a reboot. */
const VOLATILE_DIRECTORIES =
  /^\/(var\/lib\/(hawser|etcd|kubelet|containerd|cni)|var\/log\/(pods|containers)|etc\/(kubernetes|hawser)|opt\/(hawser|containerd)|run|var\/run|dev|proc|sys|tmp)(\/|$)/;

function parsePersistentDirectory(text: string, example: string): string {
  const directory = text.replace(/\/+$/, "");
  if (!/^(\/\w[\w.+-]*)+$/.test(directory)) {
    rejectValue(
      `${quoteValue(text)} is not a plain absolute path`,
      "Write it in full, with letters, digits and '_', '.', '+', '-'.",
    );
  }
  if (VOLATILE_DIRECTORIES.test(directory))
    rejectValue(
      `${quoteValue(text)} would be emptied by \`down\` or by a reboot`,
      `Choose a persistent directory, such as ${example}.`,
    );
  return directory;
}

/** A directory on the hosts whose data outlasts `down`. */
export function persistentDirectory(defaultPath: string): z.ZodDefault<z.ZodType<string, string>> {
  return parsed("path on the hosts", (text) => parsePersistentDirectory(text, defaultPath)).default(defaultPath);
}
