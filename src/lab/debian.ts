import { requireExecutables, runCommand } from "./system.ts";

export const DEBIAN_SUITE = "trixie";

/** Unpacks or installs Debian packages into the empty directory `root`. */
export async function bootstrapDebian(
  root: string,
  packages: readonly string[],
  options: readonly string[],
  suite: string = DEBIAN_SUITE,
): Promise<void> {
  await requireExecutables(["mmdebstrap"]);
  const command = ["mmdebstrap", "--mode=root", "--format=directory", `--include=${packages.join(",")}`, ...options];
  // In a mount namespace of its own, an interrupted run leaves nothing mounted.
  await runCommand("unshare", ["--mount", ...command, suite, root]);
}
