import { expect, test } from "vitest";
import { GATEWAY_RESOURCES } from "../../../catalog/sources.ts";
import { buildClusterInput, listProblems } from "../../../spec/testing.ts";
import { createSelfSignedCertificate } from "../../../util/self-signed.ts";
import { buildAssumedFacts } from "../../assumed-facts.ts";
import { compileBlueprint } from "../../compile.ts";
import { isOfAddon } from "../../release-objects.ts";
import { parseSpec } from "../../validate.ts";

const GROUP = "gateway.networking.k8s.io";
const OWNED = { "hawser.io/managed": "true", "hawser.io/release": "gateway-api.gateways" };

function compileGateway(ingress = {}, facts = {}, sections = {}) {
  const spec = parseSpec(buildClusterInput({ ingress: { gatewayApi: true, ...ingress }, ...sections }));
  const blueprint = compileBlueprint(spec, { ...buildAssumedFacts(spec), createSelfSignedCertificate, ...facts });
  const findObject = (kind) =>
    blueprint.objects.find((object) => object.kind === kind && object.metadata.name.startsWith("traefik"));
  return { ...blueprint, findObject, pod: findObject("DaemonSet").spec.template.spec };
}

function buildDefinitions(labels, version, channel = "standard") {
  const annotations = { [`${GROUP}/bundle-version`]: version, [`${GROUP}/channel`]: channel };
  return GATEWAY_RESOURCES.map((resource) => ({
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${resource}.${GROUP}`, labels, annotations },
    spec: { versions: ["v1", "v1beta1"].map((name) => ({ name, served: true })) },
  }));
}

test.each([
  ["hostPort", 65532, 1],
  ["overlay", 65532, 1],
  ["hostNetwork", 0, undefined],
])("in mode %s, Traefik listens on the Gateway's ports", (mode, user, sysctlCount) => {
  const { pod, findObject } = compileGateway({ mode, httpsPort: 444 });
  expect(findObject("Gateway").spec.listeners.map(({ port }) => port)).toEqual([80, 444]);
  expect(pod.containers[0].args).toEqual(
    expect.arrayContaining(["--entrypoints.web.address=:80", "--entrypoints.websecure.address=:444"]),
  );
  expect([pod.containers[0].securityContext.runAsUser, pod.securityContext?.sysctls.length]).toEqual([
    user,
    sysctlCount,
  ]);
});

test("every CRD is pinned, also behind a mirror", () => {
  const { releases } = compileGateway({}, {}, { artifacts: { mirrors: { github: "https://mirror.example.org" } } });
  const source = { url: expect.stringMatching(/^https:\/\/mirror\.example\.org\//), sha256: expect.any(String) };
  expect(releases.map(({ source }) => source)).toEqual(GATEWAY_RESOURCES.map(() => source));
});

test.each([
  ["its own, older", buildDefinitions(OWNED, "v1.6.0"), undefined],
  ["its own, released earlier", buildDefinitions({ "hawser.io/release": "gateway-api.x" }, "v1.6.0"), undefined],
  ["handed over", buildDefinitions({ "hawser.io/managed": "true" }, "v1.2.0"), undefined],
  ["newer", buildDefinitions(OWNED, "v1.10.0-rc.1"), "is 1.10.0, not"],
  ["experimental", buildDefinitions(OWNED, "v1.6.0", "experimental"), "is of the experimental channel"],
  ["another installer's", buildDefinitions({}, "v1.5.1"), "is from another installer"],
])("CRDs that are %s", (_, liveObjects, reason) => {
  const { releases, notes, findObject } = compileGateway({}, { liveObjects });
  expect(releases).toHaveLength(reason ? 0 : GATEWAY_RESOURCES.length);
  expect(notes).toEqual(reason ? [expect.stringContaining(reason)] : []);
  expect(findObject("Gateway")).toBeDefined();
});

test("another installer's CRDs that Traefik cannot use are refused", () => {
  const liveObjects = buildDefinitions({}, "v1.2.0").filter(({ metadata }) => !metadata.name.startsWith("tlsroutes"));
  expect(() => compileGateway({}, { liveObjects })).toThrow("Traefik needs tlsroutes v1, and Hawser installs no CRD");
});

test("with an add-on's CRDs, the Gateway is applied in the add-ons' step", () => {
  const facts = { releases: { crds: buildDefinitions({}, "v1.7.1") } };
  const { releases, findObject } = compileGateway({}, facts, { addons: [{ name: "crds", path: "/crds" }] });
  expect(releases.map(({ name }) => name)).toEqual(["crds"]);
  expect(isOfAddon(findObject("Gateway"), releases)).toBe(true);
});

test("no CRD and no certificate is replaced while the API is unavailable", () => {
  const { releases, findObject } = compileGateway({}, { liveObjects: "unknown" });
  expect([releases, findObject("Secret")]).toEqual([[], undefined]);
});

test("the listener's certificate is generated once", () => {
  const secret = compileGateway().findObject("Secret");
  expect(atob(secret.data["tls.crt"])).toContain("BEGIN CERTIFICATE");
  expect(compileGateway({}, { liveObjects: [secret] }).findObject("Secret")).toEqual(secret);
});

test.each([
  [{ ingress: { gatewayApi: true, controller: "none" } }, "no controller would serve the Gateway API"],
  [{ ingress: { gatewayApi: true }, versions: { traefik: "3.8.3" } }, "Traefik 3.8.3 needs the Gateway API 1.7.0"],
])("%j is refused", (sections, message) => {
  expect(listProblems(buildClusterInput(sections))).toEqual([expect.stringContaining(message)]);
});
