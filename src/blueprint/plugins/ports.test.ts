import { expect, test } from "vitest";
import { render } from "../../operations/render.ts";
import { buildClusterInput, listProblems } from "../../spec/testing.ts";
import { parseSpec } from "../validate.ts";

const DUAL_STACK = { podCidrs: ["10.244.0.0/16", "fd00:10::/48"], serviceCidrs: ["10.96.0.0/12", "fd00:96::/112"] };

test.each([
  ["bgp", { plugin: "calico", backend: "bgp" }],
  ["typha", { plugin: "canal", canal: { typha: "enabled" } }],
  ["cilium-health", { plugin: "cilium" }],
  ["hubble", { plugin: "cilium", cilium: { values: { hubble: { enabled: true } } } }],
  ["wireguard", { plugin: "cilium", backend: "wireguard" }],
  ["wireguard-v6", { plugin: "flannel", backend: "wireguard", ...DUAL_STACK }],
])("the port of the flow %s cannot be a NodePort", async (name, network) => {
  const { flows } = await render(parseSpec(buildClusterInput({ network })));
  const { protocol, fromPort } = flows.find((flow) => flow.name === name);
  const problems = listProblems(
    buildClusterInput({ network: { ...network, nodePortRange: `${fromPort}-${fromPort + 1}` } }),
  );
  expect(problems).toContainEqual(expect.stringContaining(`includes ${protocol.toUpperCase()} ${fromPort} (`));
});

test("ingress cannot use a plugin's port", () => {
  expect(listProblems(buildClusterInput({ network: { plugin: "cilium" }, ingress: { httpPort: 4240 } }))).toEqual([
    "ingress.httpPort: TCP 4240 is needed for the cilium-health port. Move HTTP ingress to another port.",
  ]);
});
