import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { parseSpec } from "../../src/blueprint/validate.ts";

let cwd: string;
beforeEach(() => {
  cwd = mkdtempSync(join(tmpdir(), "hawser-terminal-"));
  writeFileSync(join(cwd, "hawser"), `#!/bin/sh\nexec "${process.execPath}" "${resolve("dist/cli.js")}" "$@"\n`, {
    mode: 0o755,
  });
});
afterEach(() => rmSync(cwd, { recursive: true }));

/** Runs a command on a real terminal, typing each reply once its prompt has appeared. */
async function runInTerminal(command, exchanges) {
  const env = { PATH: `${cwd}:${process.env.PATH}`, HOME: cwd, TERM: "xterm", SHELL: "/bin/sh", PS1: "ready> " };
  const terminal = execa("script", ["-qec", command, "/dev/null"], { cwd, env, reject: false, timeout: 60_000 });
  let unread = "";
  terminal.stdout.on("data", (data) => {
    unread += data;
  });
  for (const [prompt, reply] of exchanges) {
    await vi.waitFor(() => expect(unread).toContain(prompt), { timeout: 20_000, interval: 10 });
    unread = unread.slice(unread.indexOf(prompt) + prompt.length);
    terminal.stdin.write(reply);
  }
  return terminal;
}

test.each([
  ["bash", "bash --norc"],
  ["zsh", "zsh -f"],
])("Tab completes in %s", async (shell, command) => {
  writeFileSync(join(cwd, "production.yaml"), "name: tabbed\nnodes: { address: a, roles: [control-plane, worker] }\n");
  const { exitCode } = await runInTerminal(command, [
    ["ready> ", `source <(hawser completion ${shell}); echo $((40 + 2))loaded\n`],
    ["42loaded", ""],
    ["ready> ", "hawser vali\t--fi\tprod\t\n"],
    ["Cluster tabbed is valid", ""],
    ["ready> ", "hawser explain dns.rep\t\n"],
    ["How many CoreDNS pods", ""],
    ["ready> ", "exit\n"],
  ]);
  expect(exitCode).toBe(0);
});

test("init asks, and asks again after invalid input or a conflict", async () => {
  const { exitCode } = await runInTerminal("hawser init", [
    ["Cluster name [", "My Cluster\n"],
    ["not a valid cluster name", ""],
    ["Cluster name [", "prod\n"],
    ["control planes, one or three: ", "\n"],
    ["control planes, one or three: ", "10.244.0.1\n"],
    ["workers, if any: ", "w-a, w-b\n"],
    ["SSH user [", "ops\n"],
    ["Pod range: ", "nonsense\n"],
    ["Pod range: ", "10.128.0.0/16\n"],
  ]);
  expect(exitCode).toBe(0);
  expect(parseSpec(readFileSync(join(cwd, "cluster.yaml"), "utf8"))).toMatchObject({
    name: "prod",
    ssh: { user: "ops" },
    nodes: [{ address: "10.244.0.1", roles: ["control-plane"] }, { address: "w-a" }, { address: "w-b" }],
    network: { podCidrs: ["10.128.0.0/16"] },
  });
});

test("Ctrl-C at a question writes nothing", async () => {
  const { exitCode, stdout } = await runInTerminal("hawser init", [["Cluster name [", "\x03"]]);
  expect([exitCode, existsSync(join(cwd, "cluster.yaml"))]).toEqual([1, false]);
  expect(stdout).toContain("Cancelled.");
});
