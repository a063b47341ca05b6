import { mkdir, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { writeFiles } from "../files.ts";
import { runCommand } from "../system.ts";
import { copyInto } from "./image.ts";
import { listSharedLibraries, type Source } from "./sources.ts";

// A release finds the system's certificates in this directory. conda-forge's build looks under its own prefix.
const LAUNCHER = `#!/bin/sh
root=\${0%/bin/node}
export SSL_CERT_DIR=/etc/ssl/certs
exec "$root/libexec/node" --snapshot-blob "$root/lib/startup.blob" "$@"
`;

/**
 * Fills `root` as a release of Node.js does. A release starts from a snapshot of its own modules, which a build with
 * shared libraries lacks, so this makes one.
 */
export async function writeNodeRuntime(root: string, debian: Source, conda: Source): Promise<void> {
  const executable = join(conda.root, "bin/node");
  const condaLibraries = (await listSharedLibraries(executable, debian)).filter((path) => path.startsWith(conda.root));
  const libraries = Object.fromEntries(condaLibraries.map((path) => [`lib/${basename(path)}`, path]));
  await copyInto(root, { "libexec/node": executable, ...libraries });
  const largeLibraries = Object.keys(libraries).filter((path) => /lib(node|stdc\+\+)\.so/.test(path));
  await runCommand("strip", largeLibraries, { cwd: root });
  await writeFiles(root, { "lib/startup.js": "" });
  const snapshot = ["--snapshot-blob", "lib/startup.blob", "--build-snapshot", "lib/startup.js"];
  await runCommand(join(root, "libexec/node"), snapshot, { cwd: root });
  await mkdir(join(root, "bin"));
  await writeFile(join(root, "bin/node"), LAUNCHER, { mode: 0o755 });
}
