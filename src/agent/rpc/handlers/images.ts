import { existsSync, rmSync } from "node:fs";
import type { Login } from "../../../artifacts/access.ts";
import { PATHS } from "../../../protocol/paths.ts";
import { getErrorMessage, HawserError } from "../../../util/errors.ts";
import { splitLines } from "../../command.ts";
import { pullThroughCri, runCtr } from "../../cri.ts";
import { getCachePath } from "./artifacts.ts";

export async function listImages(): Promise<string[]> {
  if (!existsSync(PATHS.criSocket)) return [];
  const references = splitLines(await runCtr("images", "list", "--quiet").catch(() => ""));
  return references.filter((reference) => !reference.startsWith("sha256:"));
}

export async function importImage({ name, reference }: { name: string; reference: string }): Promise<void> {
  await runCtr("images", "import", getCachePath(name));
  // With no registry to pull it from again, it must never be garbage-collected.
  await runCtr("images", "label", reference, "io.cri-containerd.pinned=pinned");
  rmSync(getCachePath(name));
}

export async function pullImage({ reference, login }: { reference: string; login?: Login }): Promise<void> {
  await pullThroughCri(reference, login).catch((error) => {
    throw new HawserError(`could not pull ${reference}: ${getErrorMessage(error)}`, {
      fix: /toomanyrequests|429 Too Many/i.test(getErrorMessage(error))
        ? "The registry limits pulls. Set a login for it under `registries`, or use artifacts.registry or a bundle."
        : "Check the version, registries, artifacts.registry, artifacts.proxy and artifacts.caFile, or install from a bundle.",
    });
  });
}
