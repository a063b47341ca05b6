import { BlockList } from "node:net";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { compareVersions, getMinorVersion } from "../catalog/version.ts";
import * as ip from "./address.ts";

const seededOptions = { seed: 3, numRuns: 150 };

describe.each([
  {
    family: 4,
    bits: 32,
    address: fc.array(fc.nat(255), { minLength: 4, maxLength: 4 }).map((parts) => parts.join(".")),
  },
  {
    family: 6,
    bits: 128,
    address: fc
      .array(fc.oneof(fc.constant(0), fc.nat(0xffff)), { minLength: 8, maxLength: 8 })
      .map((parts) => parts.map((part) => part.toString(16).toUpperCase()).join(":")),
  },
])("IPv$family", ({ family, bits, address }) => {
  const range = fc.tuple(address, fc.nat(bits)).map(([base, prefix]) => ip.getNetworkCidr(`${base}/${prefix}`));

  test("the canonical form is the one that URLs use", async () => {
    const toUrlHostname = (text) => new URL(`http://${ip.joinHostPort(text, 1)}`).hostname.replace(/[[\]]/g, "");
    await fc.assert(
      fc.property(address, (text) => ip.toCanonicalAddress(text) === toUrlHostname(text)),
      seededOptions,
    );
  });

  test("contains agrees with Node's BlockList, at the edges too", async () => {
    const property = fc.property(range, address, (cidr, other) => {
      const list = new BlockList();
      list.addSubnet(cidr.split("/")[0], ip.getPrefixLength(cidr), `ipv${family}`);
      const { first, last } = ip.parseCidr(cidr);
      const fullRange = family === 4 ? "0.0.0.0/0" : "::/0";
      const boundaries = [first - 1n, first, last, last + 1n].filter(
        (value) => value >= 0n && value < 1n << BigInt(bits),
      );
      for (const candidate of [other, ...boundaries.map((value) => ip.getAddressAt(fullRange, value))]) {
        expect(ip.cidrContains(cidr, candidate)).toBe(list.check(candidate, `ipv${family}`));
      }
    });
    await fc.assert(property, seededOptions);
  });

  test("subnets lie inside the range, are disjoint, and round-trip their index", async () => {
    const property = fc.property(range, fc.nat(16), fc.nat(), fc.nat(), (cidr, extra, a, b) => {
      const prefix = Math.min(bits, ip.getPrefixLength(cidr) + extra);
      const count = ip.countSubnets(cidr, prefix);
      const [one, other] = [a, b].map((index) => ip.getSubnetAt(cidr, prefix, index % count));
      expect(ip.cidrContains(cidr, one)).toBe(true);
      expect(ip.getSubnetIndex(cidr, one)).toBe(a % count);
      expect(ip.cidrsOverlap(one, other)).toBe(a % count === b % count);
      expect(() => ip.getSubnetAt(cidr, prefix, count)).toThrow(RangeError);
    });
    await fc.assert(property, seededOptions);
  });

  test("ranges overlap exactly when one contains the other", async () => {
    const property = fc.property(
      range,
      range,
      (a, b) => ip.cidrsOverlap(a, b) === (ip.cidrContains(a, b) || ip.cidrContains(b, a)),
    );
    await fc.assert(property, seededOptions);
  });
});

test("worked examples", () => {
  expect(ip.getSubnetAt("10.244.0.0/16", 24, 7)).toBe("10.244.7.0/24");
  expect(ip.getSubnetAt("fd00:10::/48", 64, 255)).toBe("fd00:10:0:ff::/64");
  expect(ip.getNetworkCidr("10.0.0.5/24")).toBe("10.0.0.0/24");
  expect(ip.getAddressAt("10.96.0.0/12", 10)).toBe("10.96.0.10");
  expect(ip.cidrsOverlap("0.0.0.0/0", "::/0")).toBe(false);
  expect(ip.splitHostPort(ip.joinHostPort("fd00::1", 6443))).toEqual({ host: "fd00::1", port: "6443" });
  expect(() => ip.getSubnetIndex("10.244.0.0/16", "10.245.0.0/24")).toThrow(
    "10.245.0.0/24 is not inside 10.244.0.0/16",
  );
});

test.each(["10.1", "010.0.0.1", "0x7f.0.0.1", "1.2.3.256", "fe80::1%eth0", "::10.0.0.1", "1::2::3", " 1.2.3.4", ""])(
  "%j is not an address",
  (text) => expect(ip.isAddress(text)).toBe(false),
);

test("versions compare by number", () => {
  expect(["1.34.10", "v1.9.0", "1.34.3"].sort(compareVersions)).toEqual(["v1.9.0", "1.34.3", "1.34.10"]);
  expect(compareVersions("v1.34.3+build", "1.34.3")).toBe(0);
  expect(getMinorVersion("v1.30.2")).toBe(30);
});
