import { expect, it } from "vitest";
import { parseSpec } from "../blueprint/validate.ts";
import { diagnose } from "../diagnostics/diagnosis/index.ts";
import { buildClusterInput, CONTROL_PLANE } from "../spec/testing.ts";
import { inspectClusterNodes } from "./cluster-health.ts";

const spec = parseSpec(buildClusterInput({ nodes: [CONTROL_PLANE] }));

async function diagnoseUnprovisionedHost(nodeStatus: object) {
  const cluster = { nodes: [{ metadata: { name: "cp-1" }, status: nodeStatus }] };
  const observed = { states: new Map([["cp-1", { controlPlane: {} }]]), failures: new Map(), cluster };
  const { nodes } = await inspectClusterNodes({ spec } as never, observed as never);
  return diagnose({ nodes, flows: [], results: [], skipped: [] });
}

it("reports a node whose host was reinstalled", async () => {
  expect(await diagnoseUnprovisionedHost({ nodeInfo: { kubeletVersion: "v1.36.0" } })).toMatchObject([
    { cause: "node-not-ready", nodes: ["cp-1"], fix: expect.stringContaining("`hawser up --replace cp-1`") },
  ]);
});

it("does not report a host whose kubelet has never joined", async () => {
  expect(await diagnoseUnprovisionedHost({})).toEqual([]);
});
