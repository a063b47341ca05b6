import { expect, it } from "vitest";
import { parseSpec } from "../../blueprint/validate.ts";
import { buildClusterInput } from "../../spec/testing.ts";
import { formatError } from "../../util/errors.ts";
import { checkAddonRemoval, checkOmittedProtections, listWeakeningNotes } from "./omissions.ts";

const parseSections = (sections = {}) => parseSpec(buildClusterInput(sections));

it.each([
  [{ profile: "cis" }, { profile: "default" }, "profile: default"],
  [{ firewall: { mode: "strict" } }, { firewall: { mode: "guard" } }, "firewall.mode: guard"],
  [{ firewall: { apiCidrs: ["192.0.2.0/24"] } }, { firewall: { apiCidrs: [] } }, "firewall.apiCidrs: []"],
  [
    { firewall: { nodePortCidrs: ["192.0.2.0/24"] } },
    { firewall: { nodePortCidrs: [] } },
    "firewall.nodePortCidrs: []",
  ],
])("removing %j requires an explicit value, which the plan names", (protection, explicit, advice) => {
  const applied = parseSections(protection);
  expect(checkOmittedProtections(parseSections(), applied).map(formatError)).toEqual([expect.stringContaining(advice)]);
  expect(checkOmittedProtections(parseSections(explicit), applied)).toEqual([]);
  expect(listWeakeningNotes(parseSections(explicit), applied)).toEqual([
    expect.stringContaining("This weakens the cluster"),
  ]);
  expect(listWeakeningNotes(applied, parseSections())).toEqual([]);
});

it("a firewall that was off may be omitted", () => {
  expect(checkOmittedProtections(parseSections(), parseSections({ firewall: { mode: "off" } }))).toEqual([]);
});

it("deleting an add-on requires its name, and its absence from the file", () => {
  const applied = parseSections({ addons: ["db", "web"].map((name) => ({ name, path: `${name}.yaml` })) });
  const listErrors = (spec, names) => checkAddonRemoval(spec, applied, names).map(formatError).join();
  expect(listErrors(parseSections(), ["web"])).toMatch(/the file lacks: db\n.*add --remove-addon db\.$/);
  expect(listErrors(parseSections(), ["web", "db"])).toBe("");
  expect(listErrors(applied, ["db"])).toContain("the file still lists that add-on");
});
