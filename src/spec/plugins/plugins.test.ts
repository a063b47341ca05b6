import { expect, test } from "vitest";
import { parseSpec } from "../../blueprint/validate.ts";
import { buildClusterInput, listProblems } from "../testing.ts";

test("port, VNI and the plugin's own block take their defaults from the table, and round-trip", () => {
  const spec = parseSpec(buildClusterInput({ network: { backend: "wireguard" } }));
  expect(spec.network).toMatchObject({ port: 51820, mesh: { policyEngine: "built-in" } });
  expect(spec.network).not.toHaveProperty("vni");
  expect(parseSpec(JSON.stringify(spec))).toEqual(spec);
});

test("an option that the backend does not have is rejected", () => {
  expect(listProblems(buildClusterInput({ network: { backend: "host-gw", port: 4789 } }))).toEqual([
    "network.port: mesh with host-gw has no port, so 4789 would do nothing. Remove it, or use the vxlan or wireguard backend.",
  ]);
});
