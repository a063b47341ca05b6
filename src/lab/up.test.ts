import { expect, test } from "vitest";
import { findFreeSubnet } from "./network.ts";
import { resolveTopology } from "./options.ts";

test.each([
  [["default", "0.0.0.0/1", "10.0.0.0/24", "fe80::/64"], 1],
  [["10.213.1.0/24", "10.213.2.7"], 3],
  [["10.213.0.0/22", "fd68:6177:7365:4::2"], 5],
])("beside the routes %j, the lab takes subnet %i", (routes, subnet) => {
  expect(findFreeSubnet(routes)).toBe(subnet);
});

test("the lab uses no subnet that a VPN routes", () => {
  expect(() => findFreeSubnet(["10.0.0.0/8"])).toThrow("already has routes for all of 10.213.0.0/16");
});

test.each([
  [{ controlPlanes: 0 }, "--control-planes takes a number from 1 to 9, not 0."],
  [{ workers: 100 }, "--workers takes a number from 0 to 99, not 100."],
  [{ kubernetes: "1.99" }, "--kubernetes takes a minor of the catalog, or a full version such as 1.34.3, not 1.99."],
  [{ extraHosts: ["w-1"] }, "Extra hosts need distinct lower-case names"],
  [{ extraHosts: ["../x"] }, "Extra hosts need distinct lower-case names"],
])("refuses %j", async (options, message) => {
  await expect(resolveTopology({ source: "packages", ...options })).rejects.toThrow(message);
});
