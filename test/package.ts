import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ROOT, readLibraryExample } from "./support.ts";

const CLUSTER = "name: packed\nnodes: [{ address: 198.51.100.11, roles: [control-plane, worker] }]\n";

/** Stands in for a host: asks for the agent, keeps it, and hangs up. */
const SSH = `#!/bin/sh
echo "$@" >command; echo "hawser: agent"; read -r size; head -c "$size" >received.mjs; echo "Connection closed" >&2
`;

/** Tests the package in a project of its own. `sourceOf` turns a copy of the checkout into what npm is to install. */
export function installPackage(sourceOf: (checkout: string) => Promise<string>) {
  const directory = mkdtempSync(join(tmpdir(), "hawser-package-"));
  const [checkout, cwd] = [join(directory, "checkout"), join(directory, "a project")];
  const env = { PATH: `${cwd}/stand-ins:${process.env.PATH}` };
  const run = (executable: string, ...args: string[]) => execa(executable, args, { cwd, env, reject: false });
  const hawser = join(cwd, "node_modules/.bin/hawser");

  beforeAll(async () => {
    const listed = await execa("git", ["ls-files", "--cached", "--others", "--exclude-standard"], {
      cwd: ROOT,
      lines: true,
    });
    for (const path of listed.stdout.filter((path) => existsSync(join(ROOT, path)))) {
      cpSync(join(ROOT, path), join(checkout, path));
    }
    mkdirSync(join(cwd, "stand-ins"), { recursive: true });
    writeFileSync(join(cwd, "stand-ins/ssh"), SSH, { mode: 0o755 });
    writeFileSync(join(cwd, "package.json"), '{ "type": "module" }');
    writeFileSync(join(cwd, "cluster.yaml"), CLUSTER);
    writeFileSync(join(cwd, "example.js"), readLibraryExample());
    await execa("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", await sourceOf(checkout)], { cwd });
    rmSync(checkout, { recursive: true });
  });
  afterAll(() => rmSync(directory, { recursive: true }));

  test("the command and the library give the same result and the same errors", async () => {
    const executable = (code: string) =>
      run("node", "--input-type=module", "-e", `import * as h from "hawser"; ${code}`);
    const [command, library] = await Promise.all([
      run(hawser, "render"),
      executable('console.log(JSON.stringify(h.render(await h.loadSpec("cluster.yaml"))))'),
    ]);
    expect(JSON.parse(command.stdout).spec.name).toBe("packed");
    expect(JSON.parse(library.stdout)).toEqual(JSON.parse(command.stdout));

    writeFileSync(join(cwd, "bad.yaml"), `${CLUSTER}netwrok: {}\n`);
    const refused = await executable('await h.loadSpec("bad.yaml").catch((error) => console.log(error.message))');
    expect(refused.stdout).toContain('Did you mean "network"?');
    expect(await run(hawser, "render", "-f", "bad.yaml")).toMatchObject({ exitCode: 2, stderr: refused.stdout });
  });

  test.each([
    ["the command", hawser, "plan"],
    ["the documented example", "node", "example.js"],
  ])("%s sends a host the start-up script and an agent that runs", async (_, executable, argument) => {
    rmSync(join(cwd, "received.mjs"), { force: true });
    expect((await run(executable, argument)).stderr).toContain("SSH to 198.51.100.11 failed");
    expect(readFileSync(join(cwd, "command"), "utf8")).toContain("/opt/hawser/agent.cjs");
    expect((await run("node", "received.mjs")).stderr).toMatch(/^usage: agent session/);
  });

  test("what is loaded only when needed is installed too", async () => {
    const dist = join(cwd, "node_modules/hawser/dist");
    const code = readdirSync(join(dist, "chunks")).map((name) => readFileSync(join(dist, "chunks", name), "utf8"));
    const imports = code.join("\n").matchAll(/(?:^import .* from |await import\()"([@\w][^"]*)"/gm);
    const names = new Set([...imports].map(([, name]) => name));
    expect(names).toContain("undici");
    for (const name of names) expect(() => createRequire(join(dist, "index.js")).resolve(name)).not.toThrow();
  });

  test("its types accept the documented example, and refuse a wrong field", async () => {
    writeFileSync(
      join(cwd, "typed.ts"),
      `import type { ClusterInput } from "hawser";
      export const wrong: ClusterInput = { name: "a", nodes: [], network: { plugin: "weave" } };`,
    );
    const options = "--noEmit --strict --allowJs --checkJs --skipLibCheck --module nodenext --types node".split(" ");
    const { stdout } = await run(join(ROOT, "node_modules/.bin/tsc"), ...options, "example.js", "typed.ts");
    expect(stdout).toMatch(/^typed\.ts\(2,\d+\): error TS2322: Type '"weave"' is not assignable[^\n]*$/);
  });
}
