import { readFileSync } from "node:fs";
import { attempt } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { captureCommand } from "./capture.ts";

const runScript = (script: string, limits = {}) =>
  captureCommand({ command: ["sh", "-c", script], timeoutSeconds: 20, maxBytes: 1000, ...limits });

describe.concurrent("captureCommand", () => {
  test("retains the end of long output", async () => {
    expect(await runScript("seq 100000; exit 3", { maxBytes: 7 })).toMatchObject({
      exitCode: 3,
      stdout: "100000\n",
      isTruncated: true,
    });
  });

  test("kills the command's children at the timeout", async () => {
    const { stdout, exitCode, error } = await runScript("sleep 60 & echo $!; wait", { timeoutSeconds: 0.5 });
    expect([exitCode, error]).toEqual([null, "timed out after 0.5 s"]);
    const [, stat] = attempt(() => readFileSync(`/proc/${Number.parseInt(stdout, 10)}/stat`, "utf8"));
    expect([stdout, stat ?? ") Z"]).toEqual([expect.stringMatching(/^\d+\n$/), expect.stringContaining(") Z")]);
  });

  test("does not wait for a daemon that holds its output", async () => {
    const { stdout, exitCode } = await runScript("sleep 60 & echo $!");
    expect(process.kill(Number(stdout))).toBe(true);
    expect(exitCode).toBe(0);
  });

  test("names a missing executable", async () => {
    expect(await captureCommand({ command: ["no-such-tool"], timeoutSeconds: 5, maxBytes: 1 })).toMatchObject({
      exitCode: null,
      error: "no-such-tool was not found",
    });
  });
});
