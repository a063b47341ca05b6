import { expect, test } from "vitest";
import { createServingRequest } from "../../../../test/lab/support/openssl.ts";
import { findDenialReason } from "./review.ts";

const NODE_SANS = "DNS:w-1,IP:192.0.2.21,IP:2001:db8::21";
const NO_CLOUD = { cloudAddresses: false };
const node = {
  metadata: { name: "w-1", annotations: { "hawser.io/addresses": "192.0.2.21,2001:db8::21" } },
  status: { addresses: [{ type: "ExternalIP", address: "198.51.100.21" }] },
};
const withKubeletUser = (spec) => ({ ...spec, username: "system:node:w-1", groups: ["system:nodes"] });
const validRequest = withKubeletUser(createServingRequest("w-1", NODE_SANS));
const withPem = (transform) => ({ ...validRequest, request: btoa(transform(atob(validRequest.request))) });

test("a declared node may have its name and its addresses of both families", () => {
  expect(findDenialReason(validRequest, node, NO_CLOUD)).toBeUndefined();
});

test.each([
  ["w-1", `${NODE_SANS},IP:192.0.2.11`, 'w-1 does not own ["192.0.2.11"]'],
  ["w-1", `${NODE_SANS},DNS:kubernetes.default`, 'w-1 does not own ["kubernetes.default"]'],
  ["w-1", "IP:::ffff:192.0.2.11", "w-1 does not own"],
  ["w-1", `${NODE_SANS},URI:spiffe://w-1`, "neither a DNS name nor an address"],
  ["cp-1", NODE_SANS, "subject is not w-1"],
  ["w-1/O=system:masters", NODE_SANS, "subject is not w-1"],
])("a request for %s with %s is denied", (name, names, expectedReason) => {
  expect(findDenialReason(withKubeletUser(createServingRequest(name, names)), node, NO_CLOUD)).toContain(
    expectedReason,
  );
});

test.each([
  ["another user", { ...validRequest, username: "system:node:w-2" }, "not a node in cluster.yaml"],
  ["a user who is not a node", { ...validRequest, groups: ["system:authenticated"] }, "not a node in cluster.yaml"],
  ["client use", { ...validRequest, usages: ["server auth", "client auth"] }, "not for serving only"],
  ["another signer", { ...validRequest, signerName: "kubernetes.io/kube-apiserver-client" }, "not for serving only"],
  ["two requests in one", withPem((pem) => pem + pem), "not a single PEM certificate request"],
  ["a truncated request", withPem((pem) => pem.replace(/\n.*\n.*\n(?=-----END)/, "\n")), ""],
  [
    "an additional extension",
    withKubeletUser(createServingRequest("w-1", NODE_SANS, "-addext", "basicConstraints=CA:TRUE")),
    "exactly one extension",
  ],
])("%s is denied", (_, request, expectedReason) => {
  expect(findDenialReason(request, node, NO_CLOUD)).toEqual(expect.stringContaining(expectedReason));
});

test("a request from a manually joined or deleted node is denied", () => {
  const manuallyJoinedNode = {
    metadata: { name: "w-1" },
    status: { addresses: [{ type: "InternalIP", address: "192.0.2.21" }] },
  };
  for (const other of [manuallyJoinedNode, undefined]) {
    expect(findDenialReason(validRequest, other, { cloudAddresses: true })).toBe(
      "the requester system:node:w-1 is not a node in cluster.yaml",
    );
  }
});

test("an address in the Node's status is allowed only with cloudAddresses", () => {
  const request = withKubeletUser(createServingRequest("w-1", `${NODE_SANS},IP:198.51.100.21`));
  expect(findDenialReason(request, node, NO_CLOUD)).toBe('w-1 does not own ["198.51.100.21"]');
  expect(findDenialReason(request, node, { cloudAddresses: true })).toBeUndefined();
});
