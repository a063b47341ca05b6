import { extract } from "tar";
import { openBundle, readBlob } from "../../../src/artifacts/bundle.ts";
import { withCache } from "../../../src/lab/cache.ts";
import { PACKAGED_KUBERNETES } from "../../../src/lab/defaults.ts";
import { packagesBundle } from "../../../src/lab/index.ts";

/** The directory of the Node.js that lab hosts get, which is not the one that runs the tests. */
export async function ensureHostRuntime(): Promise<string> {
  const bundle = await openBundle(await packagesBundle(PACKAGED_KUBERNETES));
  const node = bundle.files.find(({ name }) => name === "node");
  if (!node) throw new Error("the lab's bundle has no Node.js");
  return withCache("runtime", node.sha256, (cwd) =>
    extract({ input: readBlob(bundle, node), cwd, strip: 1, strict: true }),
  );
}
