import { execa } from "execa";
import { expect, test } from "vitest";
import { parseSpec } from "../blueprint/validate.ts";

const runInit = (...args: string[]) =>
  execa(process.execPath, ["dist/hawser.cjs", "init", "-f", "-", ...args], { reject: false });

test("accepts NAME=ADDRESS, as import does", async () => {
  const { stdout } = await runInit("--control-plane", "ada=192.0.2.1", "--worker", "192.0.2.2");
  expect(parseSpec(stdout).nodes).toMatchObject([
    { name: "ada", address: "192.0.2.1" },
    { name: "w-1", address: "192.0.2.2" },
  ]);
});

test("names the flag to set when a default range contains a host address", async () => {
  expect((await runInit("--control-plane", "10.100.0.1")).stderr).toContain("Set --service-cidr to a range");
});
