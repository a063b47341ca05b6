import { expect, it } from "vitest";
import { formatLogExcerpt } from "./log-excerpt.ts";

const USAGE = ["Usage:", "  etcd [flags]", "    Start a server; panic: is not meant here.", "  --name", "  --version"];

it.each([
  "flag provided but not defined: -no-such-flag",
  "Error: unknown flag: --no-such-flag",
  'E0108 21:00:00.000000 1 run.go:72] "command failed" err="failed to parse kubelet flag"',
  'level=warning msg="failed to load plugin io.containerd.grpc.v1.cri" error="invalid plugin config"',
])("picks %s from before the usage text", (line) => {
  expect(formatLogExcerpt(["Error: an earlier run's", line, ...USAGE])).toBe(`\n    ${line}`);
});

it("falls back to the last lines", () => {
  expect(formatLogExcerpt(["1", "2", "3", "4", "5"])).toBe("\n    2\n    3\n    4\n    5");
});
