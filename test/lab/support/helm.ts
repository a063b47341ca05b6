import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { stringify } from "yaml";
import { Helm } from "../../../src/addons/helm.ts";
import { openBundle } from "../../../src/artifacts/bundle.ts";
import { parseSpec } from "../../../src/blueprint/validate.ts";
import { PACKAGED_KUBERNETES } from "../../../src/lab/defaults.ts";
import { packagesBundle } from "../../../src/lab/index.ts";
import { buildClusterInput } from "../../../src/spec/testing.ts";

export const SHOP_CHART = join(import.meta.dirname, "../fixtures/chart");

/** Runs the lab's Helm as a user would: with a kubeconfig, and without Hawser. `directory` is its home. */
export async function runHelm(directory: string, kubeconfig: string, args: string[]): Promise<string> {
  const bundle = await openBundle(await packagesBundle(PACKAGED_KUBERNETES));
  const settings = { noProxy: [], cacheDirectory: join(directory, "helm-cache") };
  const executablePath = await new Helm({ spec: parseSpec(buildClusterInput()), settings, bundle }).getExecutablePath();
  const env = { HOME: directory, KUBECONFIG: kubeconfig };
  return (await execa(executablePath, args, { env, extendEnv: false })).stdout;
}

/** Writes a chart with one template for each of `templates`, and returns its path. */
export async function writeChart(path: string, templates: string[]): Promise<string> {
  const files = {
    "Chart.yaml": stringify({ apiVersion: "v2", name: "test", version: "1.0.0" }),
    ...Object.fromEntries(templates.map((text, index) => [`templates/${index}.yaml`, text])),
  };
  for (const [name, text] of Object.entries(files)) {
    await mkdir(dirname(join(path, name)), { recursive: true });
    await writeFile(join(path, name), text);
  }
  return path;
}
