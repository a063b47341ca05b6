/** Files that release 0.1.0 wrote. The bundle has its real manifest, and placeholders as contents. The backup is of a discarded lab. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { getBundleEntryName } from "../src/addons/store.ts";
import { openBundle } from "../src/artifacts/bundle.ts";
import { buildAssumedFacts } from "../src/blueprint/assumed-facts.ts";
import { compileBlueprint, listReleases } from "../src/blueprint/compile.ts";
import { listRequiredArtifacts } from "../src/blueprint/requirements.ts";
import { parseSpec } from "../src/blueprint/validate.ts";
import { getRunningVersions, resolveSpec } from "../src/inventory/resolution.ts";
import { createHostState } from "../src/inventory/testing.ts";
import { diffHost } from "../src/plan/diff/hosts.ts";
import { buildClusterInput } from "../src/spec/testing.ts";
import { parseApplied } from "../src/state/applied.ts";
import { readBackup } from "../src/state/backup/read.ts";

const getPath = (name: string) => join(import.meta.dirname, "fixtures/format-1", name);
const readFixture = (name: string) => JSON.parse(readFileSync(getPath(name), "utf8"));
const stored = readFixture("applied.json");

describe("applied.json", () => {
  it("is migrated whole, and reads back the same in the current format", () => {
    const applied = parseApplied(stored, "applied.json");
    expect(applied).toMatchObject({ ...stored, format: 2, defaults: { "network.kubeProxy": "nftables" } });
    expect(parseApplied(JSON.parse(JSON.stringify(applied)), "applied.json")).toEqual(applied);
  });

  it("leaves metrics-server off until the file enables it", () => {
    const applied = parseApplied(stored, "applied.json");
    const existing = { applied, running: getRunningVersions(applied, []) };
    const isEnabled = (input) => resolveSpec(parseSpec(input), { states: [], existing }).spec.metricsServer.enabled;
    const inputs = [stored.spec, applied.spec, { ...stored.spec, metricsServer: { enabled: true } }];
    expect(inputs.map(isEnabled)).toEqual([false, false, true]);
  });

  it.each([
    [{ ...stored, format: 3 }, "applied.json has format 3, and this Hawser reads up to 2"],
    [{ ...stored, format: "x" }, "applied.json is invalid at format"],
    [{ ...stored, format: 2 }, "applied.json is invalid at defaults"],
    [{ ...stored, spec: { ...stored.spec, nodes: [] } }, "applied.json is invalid at spec.nodes"],
    [{ ...stored, serial: undefined }, "applied.json is invalid at serial"],
    [null, "applied.json is invalid at its top level"],
  ])("is refused when it is newer or damaged: %#", (content, message) => {
    expect(() => parseApplied(content, "applied.json")).toThrow(message);
  });
});

it("a cluster whose file names no version keeps its binaries, and restarts only the agent", () => {
  const [applied, record] = [parseApplied(stored, "applied.json"), readFixture("record.json")];
  const installed = {
    ...createHostState().installed,
    ...{ units: record.units, files: record.files },
    artifacts: Object.fromEntries(Object.entries(record.artifacts).map(([name, { version }]) => [name, version])),
  };
  const controlPlane = { ...createHostState().controlPlane, generated: true };
  const state = createHostState({
    record,
    installed,
    activeUnits: record.units,
    controlPlane,
    kubeletCredentialExpires: Number.MAX_SAFE_INTEGER,
  });
  const { name, nodes, overrides, artifacts } = stored.spec;
  const written = parseSpec({ name, nodes, overrides, artifacts: { images: artifacts.images } });
  const { spec } = resolveSpec(written, {
    states: [state],
    existing: { applied, running: getRunningVersions(applied, [state]) },
  });

  const blueprint = compileBlueprint(spec, {
    ...buildAssumedFacts(spec),
    hosts: { "cp-1": applied.nodes["cp-1"].facts },
  });
  const diff = diffHost(blueprint.nodes[0], blueprint.hosts["cp-1"], state, {
    now: 0,
    getVersion: ({ version }) => version,
  });
  expect(diff).toMatchObject({ artifacts: [], restart: ["hawser-agent.service"], reconfigures: false });
});

it("a backup opens whole", async () => {
  const { manifest, applied, pki } = await readBackup(getPath("backup.tar.gz"));
  expect(manifest).toMatchObject({ format: 1, kubernetes: "1.34.3" });
  expect(applied).toEqual(parseApplied(stored, "applied.json"));
  expect(Object.keys(pki)).toEqual(expect.arrayContaining(["ca.key", "etcd/ca.key", "encryption.yaml"]));
});

it("a bundle holds all that a new cluster from its file needs", async () => {
  const bundle = await openBundle(getPath("bundle.tar"));
  const { spec } = resolveSpec(parseSpec(buildClusterInput({ network: { plugin: "calico" } })), { states: [], bundle });
  const { artifacts, images } = listRequiredArtifacts(spec, "amd64");
  const describeFile = ({ name, version }) => `${name} ${version}`;
  expect(bundle.files.map(describeFile)).toEqual(expect.arrayContaining(artifacts.map(describeFile)));
  expect(bundle.images.map(({ reference }) => reference)).toEqual(expect.arrayContaining(images));
  const [{ source }] = listReleases(spec, buildAssumedFacts(spec));
  expect(bundle.files.map(({ name }) => name)).toContain(getBundleEntryName(source));
  expect(spec).toMatchObject({ kubernetes: { version: "1.34.3" }, network: { kubeProxy: "iptables" } });
});
