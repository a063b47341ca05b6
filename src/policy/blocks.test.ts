import * as fc from "fast-check";
import { expect, it } from "vitest";
import { cidrContains, parseCidr } from "../util/address.ts";
import { coversRange, readCidr, toAddressRanges } from "./blocks.ts";

it("matches the addresses that are in cidr and not in except", async () => {
  const cidr = fc
    .tuple(fc.nat(63), fc.integer({ min: 26, max: 32 }))
    .map(([host, prefix]) => `10.0.0.${host}/${prefix}`);
  const property = fc.property(cidr, fc.array(cidr, { maxLength: 4 }), (cidr, except) => {
    const ranges = toAddressRanges({ cidr, except });
    for (let host = 0; host <= 64; host++) {
      const address = `10.0.0.${host}`;
      const expected = cidrContains(cidr, address) && !except.some((exception) => cidrContains(exception, address));
      if (coversRange(ranges, parseCidr(address)) !== expected) return false;
    }
    return true;
  });
  await fc.assert(property, { seed: 4, numRuns: 60 });
});

it.each([
  ["010.001.000.000/16", "10.1.0.0/16"],
  ["::ffff:10.1.0.0/112", "10.1.0.0/16"],
  ["2001:0DB8::1/32", "2001:db8::/32"],
])("parses %s as the API server does", (input, canonical) => expect(readCidr(input)).toEqual(parseCidr(canonical)));

it("matches no address if an except entry is invalid", () => {
  expect(toAddressRanges({ cidr: "10.0.0.0/8", except: ["10.1"] })).toEqual([]);
});
