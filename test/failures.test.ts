/** How the built command fails. A script stands in for `ssh`, so that nothing is contacted. */
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { afterAll, describe, expect, test } from "vitest";
import { buildProgram } from "../src/cli/program.ts";

const root = mkdtempSync(join(tmpdir(), "hawser-failures-"));
afterAll(() => rmSync(root, { recursive: true }));

const SECRET = "correct horse";
const nodes = [{ name: "cp-1", address: "192.0.2.1", roles: ["control-plane", "worker"] }];
writeFileSync(join(root, "cluster.yaml"), JSON.stringify({ name: "a", ssh: { sudoPassword: { env: "SUDO" } }, nodes }));
writeFileSync(join(root, "ssh"), `#!/bin/sh\necho "Connection refused: $SUDO" >&2; exit 255\n`, { mode: 0o755 });

function runHawser(args: string[], stateDirectory = root) {
  const env = { PATH: root, XDG_STATE_HOME: stateDirectory, SUDO: SECRET };
  return execa(process.execPath, [resolve("dist/hawser.cjs"), ...args], { cwd: root, env, reject: false });
}

describe.concurrent("a failure", () => {
  test.each([
    [["plan", "--json", "--limt"], 2, "usage"],
    [["status", "--json", "-f", "missing.yaml"], 2, "invalid-spec"],
    [["exec", "--json", "--nodes", "cp-2", "--", "true"], 2, "usage"],
    [["support-bundle", "--json", "-o", "bundle.tgz"], 1, "host-unreachable"],
  ])("of %j prints JSON, and exits with %i", async (args, expectedExitCode, code) => {
    const { exitCode, stdout } = await runHawser(args);
    expect(JSON.parse(stdout)).toMatchObject({
      ok: false,
      errors: [{ code, message: expect.any(String), fix: expect.any(String) }],
    });
    expect(exitCode).toBe(expectedExitCode);
    expect(readdirSync(root)).not.toContain("bundle.tgz");
  });

  test("of up names a private log, which has the detail and no secret", async () => {
    const { stdout, stderr } = await runHawser(["up", "--json"]);
    const { errors, log } = JSON.parse(stdout);
    expect(errors.map(({ code }) => code)).toEqual(["host-unreachable"]);
    expect(stderr.split("\n").at(-1)).toBe(`The log of this run is ${log}`);
    expect(statSync(log).mode & 0o777).toBe(0o600);
    const text = readFileSync(log, "utf8");
    expect(text).toMatch(/cp-1: ssh .*Connection refused: \[redacted\].*exit code 1\n$/s);
    expect(text).not.toContain(SECRET);
  });

  test("of exec is reported although no log can be written, and --verbose omits the arguments", async () => {
    const args = ["exec", "--verbose", "--", "mysql", "-phunter2", "--json"];
    const { exitCode, stdout, stderr } = await runHawser(args, join(root, "cluster.yaml"));
    expect([exitCode, stdout]).toEqual([1, ""]);
    expect(stderr).toMatch(/This run is not logged.*exec mysql .*cp-1: SSH to 192.0.2.1 failed/s);
    expect(stderr).not.toContain("hunter2");
  });
});

test("every command takes --verbose", () => {
  const listCommands = (command) => [command, ...command.commands.flatMap(listCommands)];
  const commands = listCommands(buildProgram());
  expect(commands.length).toBeGreaterThan(25);
  expect(commands.filter(({ options }) => !options.some(({ long }) => long === "--verbose"))).toEqual([]);
});
