import { copyFile, readFile, rm } from "node:fs/promises";
import { type BuildOptions, build } from "esbuild";

const common: BuildOptions = {
  bundle: true,
  platform: "node",
  format: "esm",
  target: "node26",
  // CommonJS dependencies expect `require`.
  banner: {
    js: 'import { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);',
  },
  logLevel: "warning",
};

// As a module the agent would load, on every start, each part of Node.js that any of its modes uses.
const hostOptions: BuildOptions = { ...common, target: "node24", format: "cjs", banner: {}, minify: true };

await rm("dist/chunks", { recursive: true, force: true });
await build({ ...hostOptions, entryPoints: ["src/agent/cni/main.ts"], outfile: "dist/cni.cjs" });
await Promise.all([
  // Each dynamic import becomes a chunk, so that a command loads only what it uses.
  build({
    ...common,
    entryPoints: { cli: "src/cli/main.ts", index: "src/index.ts" },
    outdir: "dist",
    splitting: true,
    chunkNames: "chunks/[name]-[hash]",
    external: ["@kubernetes/client-node", "@aws-sdk/*", "undici"],
  }),
  build({
    ...hostOptions,
    entryPoints: ["src/agent/main.ts"],
    outfile: "dist/agent.cjs",
    // So that one file carries all that a host needs.
    define: { CNI_PLUGIN_SOURCE: JSON.stringify(await readFile("dist/cni.cjs", "utf8")) },
  }),
  // The executable, in a syntax that a Node.js which is too old can still parse.
  build({
    entryPoints: ["src/cli/launcher.ts"],
    outfile: "dist/hawser.cjs",
    bundle: true,
    platform: "node",
    plugins: [
      {
        name: "cli",
        setup: ({ onResolve }) => onResolve({ filter: /^\.\/main\.ts$/ }, () => ({ path: "./cli.js", external: true })),
      },
    ],
  }),
]);
await copyFile("src/inventory/bootstrap.sh", "dist/bootstrap.sh");
