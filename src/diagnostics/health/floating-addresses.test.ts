import { expect, it } from "vitest";
import { NO_LOCAL_ENDPOINT } from "../../protocol/floating-addresses.ts";
import { findFloatingProblems } from "./floating-addresses.ts";

const HELD = { isHeld: true };

it.each([
  ["one holder", [HELD, { responder: "mac-0" }], []],
  ["one holder that no node can probe", [HELD, {}], []],
  ["two holders", [HELD, HELD, {}], ["0 address-two-holders", "1 address-two-holders"]],
  [
    "no holder",
    [{ responder: null }, { ineligibleReason: NO_LOCAL_ENDPOINT }],
    ["0 address-no-holder", "1 address-no-holder"],
  ],
  ["endpoints only on other nodes", [{ ineligibleReason: NO_LOCAL_ENDPOINT }], ["0 service-address"]],
  ["no endpoints", [{ ineligibleReason: NO_LOCAL_ENDPOINT, lacksEndpoints: true }], []],
  ["another machine", [HELD, { responder: "mac-0" }, { responder: "other" }], ["0 address-in-use"]],
  ["a holder that could not be read", [undefined, { responder: "mac-0" }], []],
  ["no holder, and a node that is off", [undefined, { responder: null }], ["1 address-no-holder"]],
  ["a filtered holder", [HELD, { responder: null }], ["0 address-unreachable"]],
])("a floating address with %s", (_, observations, expected) => {
  const reports = observations.map((observation, index) => {
    const addresses = [{ address: "192.0.2.1", isHeld: false, ...observation }];
    const floating = { addresses, pending: [], isSynced: true, macAddresses: [`mac-${index}`] };
    return observation ? { name: String(index), floating } : { name: String(index), isUnknown: true };
  });
  expect(findFloatingProblems(reports).map(([node, { cause }]) => `${node} ${cause}`)).toEqual(expected);
});
