import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { afterAll, describe, expect, test } from "vitest";

const CLI = resolve("dist/hawser.cjs");
const root = mkdtempSync(join(tmpdir(), "hawser-cli-"));
afterAll(() => rmSync(root, { recursive: true }));

const directory = () => mkdtempSync(join(root, "case-"));
const hawser = (args, options = {}) =>
  execa(process.execPath, [CLI, ...args], { cwd: root, reject: false, env: { XDG_STATE_HOME: root }, ...options });

describe.concurrent("the hawser command", () => {
  test("init writes a valid file with its schema beside it, and never overwrites", async () => {
    const cwd = directory();
    await hawser(["init", "--name", "007", "--control-plane", "192.0.2.1", "--worker", "a,b"], { cwd });
    const written = readFileSync(join(cwd, "cluster.yaml"), "utf8");
    const [, schema] = /^# yaml-language-server: \$schema=(.*)/.exec(written);
    expect(readFileSync(join(cwd, schema), "utf8")).toBe(readFileSync("schema.json", "utf8"));
    expect(await hawser(["validate"], { cwd })).toMatchObject({
      exitCode: 0,
      stdout: expect.stringContaining("007 is valid: 3 nodes"),
    });
    expect(await hawser(["init"], { cwd })).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("already exists"),
    });
    expect(readFileSync(join(cwd, "cluster.yaml"), "utf8")).toBe(written);
  });

  test.each(["backup", "bundle", "render"])("%s makes no file named -", async (command) => {
    expect(await hawser([command, "-o", "-"])).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("cannot write to standard output"),
    });
  });

  test("render writes a Windows worker's script only for a named release", async () => {
    const cwd = directory();
    const nodes = [
      { address: "192.0.2.1", roles: ["control-plane", "worker"] },
      { name: "win-1", address: "192.0.2.2", os: "windows" },
    ];
    const renderWith = (sections) => {
      const input = JSON.stringify({ name: "mixed", network: { plugin: "flannel" }, nodes, ...sections });
      return hawser(["render", "-f", "-", "-o", "out"], { cwd, input });
    };
    expect(await renderWith({})).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("version is not set") });
    expect(await renderWith({ kubernetes: { version: "1.37" } })).toMatchObject({ exitCode: 0 });
  });

  test("a second -f is merged over the first", async () => {
    const cwd = directory();
    writeFileSync(join(cwd, "base.yaml"), "name: base\nnodes: { address: 192.0.2.1, roles: [control-plane, worker] }");
    const { stdout } = await hawser(["validate", "-f", "base.yaml", "-f", "-"], { cwd, input: "name: stage" });
    expect(stdout).toContain("stage is valid: 1 node");
  });

  test("init writes nothing when its flags make no valid cluster", async () => {
    const cwd = directory();
    const result = await hawser(["init", "--control-plane", "10.244.0.1"], { cwd });
    expect(result).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("contains 10.244.0.1") });
    expect(readdirSync(cwd)).toEqual([]);
  });

  test("validate --json reads standard input and exits 2 on a problem", async () => {
    const { exitCode, stdout } = await hawser(["validate", "-f", "-", "--json"], { input: "name: a\nnodes: []\n" });
    expect(exitCode).toBe(2);
    expect(JSON.parse(stdout)).toMatchObject({
      ok: false,
      problems: [{ severity: "error", path: "nodes", line: 2, message: "the list is empty" }],
    });
  });

  test.each([
    [["validate"], "cluster.yaml: error: there is no such file"],
    [["validate", "-f", "/dev/zero"], "larger than 8 MiB"],
    [["valdate"], "Did you mean validate?"],
    [["explain", "network.mut"], "Did you mean network.mtu?"],
  ])("%j exits 2 and says why, without a stack", async (args, message) => {
    const { exitCode, all } = await hawser(args, { all: true });
    expect(exitCode).toBe(2);
    expect(all).toContain(message);
    expect(all).not.toMatch(/^\s+at /m);
  });

  test("import prints the file, with notes apart, and saves inline add-ons for their owner alone", async () => {
    const cwd = directory();
    const input =
      "nodes: [{ address: a, user: b, role: [controlplane, etcd] }]\naddons: 'kind: Secret'\nprefix_path: /x";
    const { stdout, stderr, exitCode } = await hawser(["import", "rke", "-", "--save-addons", "a.yaml"], {
      cwd,
      input,
    });
    expect([exitCode, stdout]).toEqual([0, expect.stringMatching(/^# Imported from.*path: a\.yaml/s)]);
    expect(stderr).toContain("<stdin>:3: prefix_path: not carried over");
    expect(readFileSync(join(cwd, "a.yaml"), "utf8")).toBe("kind: Secret\n");
    expect(statSync(join(cwd, "a.yaml")).mode & 0o777).toBe(0o600);
  });

  test("a reader that leaves early is no error", async () => {
    const run = execa("bash", ["-c", 'set -o pipefail; "$0" "$1" schema | true', process.execPath, CLI]);
    expect(await run).toMatchObject({ exitCode: 0, stderr: "" });
  });

  test("bash completes commands, options, choices and fields", async () => {
    const cwd = directory();
    writeFileSync(join(cwd, "hawser"), `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`, { mode: 0o755 });
    const script = `source <(hawser completion bash)
      handler=$(complete -p hawser | sed 's/.*-F \\([^ ]*\\).*/\\1/')
      tab() { COMP_WORDS=(hawser "$@"); COMP_CWORD=$#; $handler; echo "\${COMPREPLY[*]}."; }
      tab vali; tab validate -f x --j; tab completion ""; tab explain network.mt; tab validate -f ""`;
    const { stdout } = await execa("bash", ["-c", script], { env: { PATH: `${cwd}:${process.env.PATH}` } });
    expect(stdout.split("\n")).toEqual(["validate.", "--json.", "bash zsh.", "network.mtu.", "."]);
  });
});

test("names a Node.js that is too old", async () => {
  const pretend = `data:text/javascript,Object.defineProperty(process.versions, "node", { value: "25.9.0" })`;
  const { exitCode, stderr } = await execa(process.execPath, ["--import", pretend, CLI, "plan"], { reject: false });
  expect(stderr).toContain(`needs Node.js 26 or later, and ${process.execPath} is 25.9.0`);
  expect(exitCode).toBe(1);
});
