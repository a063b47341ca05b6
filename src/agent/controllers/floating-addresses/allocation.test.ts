import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { FLOATING, NO_LOCAL_ENDPOINT } from "../../../protocol/floating-addresses.ts";
import { planStatusUpdates } from "./allocation.ts";
import { buildApiAddress, buildServiceState, toSliceInfo } from "./desired-state.ts";
import { getRouterKey, type ServiceInfo, toServiceInfo } from "./services.ts";

const POOL = { addresses: ["192.0.2.0/30", "2001:db8::10-2001:db8::11"], excluded: ["192.0.2.0"] };

function buildService(key: string, fields: Partial<ServiceInfo> = {}): ServiceInfo {
  return { ...toServiceInfo({ spec: { ipFamilies: ["IPv4"], ports: [{ port: 80 }] } }), key, ...fields };
}

const allocate = (services: ServiceInfo[], pool = POOL) =>
  Object.fromEntries(
    planStatusUpdates(pool, services).map(({ key, addresses, failureReason }) => [
      key,
      [...addresses, ...(failureReason ? [failureReason] : [])],
    ]),
  );

describe("the allocator", () => {
  it("retains addresses, grants requests first, and skips the network address", () => {
    const services = [
      buildService("a"),
      buildService("b", { addresses: ["192.0.2.2"] }),
      buildService("c", { requested: ["192.0.2.1"] }),
      buildService("d"),
    ];
    expect(allocate(services)).toEqual({
      a: ["192.0.2.3"],
      c: ["192.0.2.1"],
      d: ["no IPv4 address of loadBalancer.addresses is free"],
    });
  });

  it.each([
    [["192.0.2.2"], "the requested address 192.0.2.2 belongs to another Service"],
    [["192.0.2.0"], "the requested address 192.0.2.0 is not in loadBalancer.addresses"],
    [["192.0.2.3\n}"], 'the requested address "192.0.2.3\\n}" is not an IP address'],
    [["192.0.2.1", "192.0.2.3"], "it requests two addresses of one family"],
    [["2001:db8::10"], "it requests an IPv6 address, but spec.ipFamilies lacks IPv6"],
  ])("retains the address of a Service that requests %j", (requested, reason) => {
    const services = [
      buildService("a", { requested, addresses: ["192.0.2.1"] }),
      buildService("b", { addresses: ["192.0.2.2"] }),
    ];
    expect(allocate(services)).toEqual({ a: ["192.0.2.1", reason] });
  });

  it("moves the younger of two Services with one address, and one outside the pool", () => {
    const services = [
      buildService("a", { addresses: ["192.0.2.1"], creationTime: "2" }),
      buildService("b", { addresses: ["192.0.2.1"], creationTime: "1" }),
      buildService("c", { addresses: ["203.0.113.1"], creationTime: "3" }),
    ];
    expect(allocate(services)).toEqual({ a: ["192.0.2.2"], c: ["192.0.2.3"] });
  });

  it("neither changes another class's Service nor takes its address", () => {
    const others = [
      buildService("a", { isManaged: false, addresses: ["192.0.2.1"] }),
      buildService("b", { isManaged: false }),
    ];
    expect(allocate([...others, buildService("c")])).toEqual({ c: ["192.0.2.2"] });
  });

  it("reports a family that the pool lacks only if the Service needs it", () => {
    const services = [
      buildService("a", { families: [6, 4] }),
      buildService("b", { families: [4, 6], requiresAllFamilies: true }),
      buildService("c", { families: [6] }),
    ];
    const reason = "loadBalancer.addresses has no IPv6 address";
    expect(allocate(services, { ...POOL, addresses: ["192.0.2.0/30"] })).toEqual({
      a: ["192.0.2.1"],
      b: ["192.0.2.2", reason],
      c: [reason],
    });
  });

  it("gives no two addresses one router ID, in a pool of any size", () => {
    const services = [
      buildService("a", { families: [6], addresses: ["2001:db8::1"] }),
      buildService("b", { families: [6], requested: ["2001:db8::ff"] }),
      buildService("c", { families: [6] }),
    ];
    expect(allocate(services, { addresses: ["2001:db8::/64"], excluded: ["2001:db8::"] })).toEqual({
      b: ["the requested address 2001:db8::ff has the VRRP router ID of 2001:db8::1"],
      c: ["2001:db8::2"],
    });
  });

  it("converges, and no subset of its updates gives an address to two Services", () => {
    const address = fc.constantFrom("192.0.2.1", "192.0.2.2", "192.0.2.3", "203.0.113.1");
    const change = fc.record({
      index: fc.nat(4),
      requested: fc.array(address, { maxLength: 1 }),
      writes: fc.array(fc.boolean(), { minLength: 5, maxLength: 5 }),
    });
    return fc.assert(
      fc.property(fc.array(change), (changes) => {
        const services = [..."abcde"].map((key) => buildService(key));
        const applyUpdates = (writes?: boolean[]) => {
          const updates = planStatusUpdates(POOL, services);
          for (const update of updates.filter((_, index) => writes?.[index] ?? true))
            Object.assign(
              services.find(({ key }) => key === update.key),
              update,
            );
          const keys = services.flatMap(({ addresses }) => addresses.map(getRouterKey));
          expect(new Set(keys).size).toBe(keys.length);
          return updates;
        };
        for (const { index, requested, writes } of changes) {
          services[index].requested = requested;
          applyUpdates(writes);
        }
        for (const _ of services) applyUpdates();
        expect(applyUpdates()).toEqual([]);
      }),
    );
  });

  it.each([
    [{ spec: { loadBalancerIP: "192.0.2.1" } }, ["192.0.2.1"]],
    [{ metadata: { annotations: { "metallb.io/loadBalancerIPs": "192.0.2.2, ::2" } } }, ["192.0.2.2", "::2"]],
    [
      { metadata: { annotations: { [FLOATING.annotation]: "192.0.2.3" } }, spec: { loadBalancerIP: "192.0.2.1" } },
      ["192.0.2.3"],
    ],
  ])("reads the request of %j", (service, requested) => expect(toServiceInfo(service).requested).toEqual(requested));
});

describe("a candidate", () => {
  const candidates = ["a", "b", "c"].map((name, index) => ({
    name,
    declared: name !== "c",
    addresses: [`192.0.2.${11 + index}`, `2001:db8::${index + 1}`],
  }));
  const buildEntry = (node: string, endpoints: object[]) => {
    const metadata = { namespace: "default", labels: { "kubernetes.io/service-name": "web" } };
    const services = [buildService("default/web", { addresses: ["192.0.2.1", "203.0.113.1"], isLocal: true })];
    const slices = [toSliceInfo({ metadata, addressType: "IPv4", endpoints })];
    const { addresses } = buildServiceState(node, { pool: POOL, services, slices, candidates });
    expect(addresses).toHaveLength(1);
    return addresses[0];
  };
  const terminating = { nodeName: "a", conditions: { ready: false, serving: true } };

  it.each([
    [[{ nodeName: "a" }], undefined],
    [[{ nodeName: "b" }], NO_LOCAL_ENDPOINT],
    [[{ nodeName: "a", conditions: { ready: false } }], NO_LOCAL_ENDPOINT],
    [[terminating], undefined],
    [[terminating, { nodeName: "b" }], NO_LOCAL_ENDPOINT],
  ])("with the endpoints %j has the reason %s", (endpoints, reason) =>
    expect(buildEntry("a", endpoints).ineligibleReason).toBe(reason),
  );

  it("has the other declared nodes as peers, and is ineligible unless they list it", () => {
    expect(buildEntry("a", []).peers).toEqual(["192.0.2.12"]);
    expect(buildEntry("d", [{ nodeName: "d" }]).ineligibleReason).toContain("its Node is deleted");
    const nodes = candidates.map((node) => ({ ...node, podCidrs: [], controlPlane: node.name === "a" }));
    expect(buildApiAddress("a", "2001:db8::10", nodes)).toMatchObject({ peers: [], ineligibleReason: undefined });
    expect(buildApiAddress("b", "2001:db8::10", nodes)).toMatchObject({
      peers: ["2001:db8::1"],
      ineligibleReason: expect.any(String),
    });
  });
});
