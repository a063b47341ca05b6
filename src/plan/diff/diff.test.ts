import { describe, expect, test } from "vitest";
import { buildConfigMap, getObjectKey, MANAGED_LABEL } from "../../blueprint/objects.ts";
import { createHostRecord, createHostState } from "../../inventory/testing.ts";
import { computeSha256 } from "../../util/checksum.ts";
import { buildHostEffects, buildObjectEffect, formatTextDiff } from "./effects.ts";
import { diffHost, isEmptyDiff } from "./hosts.ts";
import { diffObjects } from "./objects.ts";

describe("a host's diff", () => {
  const KUBELET = "kubelet.service";
  const DAY_MS = 24 * 3600 * 1000;
  const file = { path: "/config", content: "a\nb\n", restarts: [KUBELET] };
  const blueprint = {
    executables: [],
    modules: [],
    images: [],
    artifacts: [],
    sysctls: { forward: "1" },
    units: [KUBELET],
    cleanupTargets: createHostRecord().leftovers,
  };

  /** Diffs against a host on which `file` is installed, after applying `change` to its state. */
  function diffAfterChange(change, files = [file]) {
    const sha256 = computeSha256(file.content);
    const host = createHostState({
      record: createHostRecord({ files: { "/config": { sha256, restarts: [KUBELET] } } }),
      kubeletCredentialExpires: 365 * DAY_MS,
      activeUnits: [KUBELET],
    });
    const present = { agent: true, units: [KUBELET], sysctls: { forward: "1" } };
    Object.assign(host.installed, present, { files: { "/config": { sha256, mode: 0o644 } } });
    change(host);
    return diffHost({ controlPlane: false }, { ...blueprint, files }, host, { now: 0, getVersion: () => "" });
  }

  test("is empty when nothing has changed", () => expect(isEmptyDiff(diffAfterChange(() => {}))).toBe(true));

  test("counts a new version of runc as a reconfiguration, although nothing restarts", () => {
    const host = createHostState({
      record: createHostRecord({ artifacts: { runc: { version: "1.4.3", files: {} } } }),
    });
    const artifacts = [{ name: "runc", version: "1.4.5", startsPods: true }];
    const options = { now: 0, getVersion: ({ version }) => version };
    expect(diffHost({}, { ...blueprint, files: [], artifacts }, host, options).reconfigures).toBe(true);
  });

  test.each([
    ["apiserver.crt", true],
    ["etcd/peer.crt", true],
    ["admin.conf", true],
    ["oidc-issuer.crt", false],
  ])("restarts the control plane for %s near its expiry: %s", (name, expected) => {
    const controlPlane = { ...createHostState().controlPlane, generated: true, certificates: { [name]: DAY_MS } };
    const diff = diffHost({ controlPlane: true }, { ...blueprint, files: [] }, createHostState({ controlPlane }), {
      now: 0,
    });
    expect(diff.restart.includes("control plane")).toBe(expected);
  });

  test("distinguishes a spec change from a manual edit, and repairs both", () => {
    const repair = { write: [{ path: "/config" }], restart: [KUBELET] };
    expect(diffAfterChange(() => {}, [{ ...file, content: "new" }])).toMatchObject({ ...repair, reconfigures: true });
    const edited = diffAfterChange(({ installed }) => Object.assign(installed.files["/config"], { sha256: "other" }));
    expect(edited).toMatchObject({ ...repair, reconfigures: false });
    expect(buildHostEffects(edited, { "/config": "a\nedited\n" })).toEqual([
      { action: "update", target: "/config", diff: "@@ -1,2 +1,2 @@\n a\n-edited\n+b\n" },
      { action: "restart", target: KUBELET },
    ]);
  });

  test.each([
    [
      "a wrong mode",
      (host) => Object.assign(host.installed.files["/config"], { mode: 0o666 }),
      { write: [{ mode: 0o644 }], restart: [] },
    ],
    [
      "a stopped unit",
      (host) => [host.installed.units.pop(), host.activeUnits.pop()],
      { start: [KUBELET], restart: [] },
    ],
    ["a pending restart from an interrupted run", (host) => host.record.pending.push(KUBELET), { restart: [KUBELET] }],
    ["a kernel setting", (host) => Object.assign(host.installed.sysctls, { forward: "0" }), { kernel: ["forward=1"] }],
    [
      "a certificate near its expiry",
      (host) => Object.assign(host, { kubeletCredentialExpires: DAY_MS }),
      { kubeletCredential: true },
    ],
  ])("finds %s", (_, change, expected) => expect(diffAfterChange(change)).toMatchObject(expected));

  test("removes a file that is no longer desired, and restarts the units that read it", () => {
    expect(diffAfterChange(() => {}, [])).toMatchObject({ remove: ["/config"], restart: [KUBELET] });
  });
});

describe("an object diff", () => {
  const withManagedLabel = (object) => ({
    ...object,
    metadata: { ...object.metadata, labels: { [MANAGED_LABEL]: "true" } },
  });
  const indexByKey = (...objects) => Object.fromEntries(objects.map((object) => [getObjectKey(object), object]));
  const desiredObject = withManagedLabel(buildConfigMap("a", { one: "1", two: "2" }));
  const dryRun = { apply: async (object) => object, read: async () => undefined };
  const getStoredObject = async () => (await diffObjects([desiredObject], undefined, {})).apply[0].desired;

  test("sends no API request for an object that only gained defaults", async () => {
    const live = { ...(await getStoredObject()), immutable: false, status: {} };
    expect(await diffObjects([desiredObject], indexByKey(live), {})).toEqual({ apply: [], prune: [], release: [] });
  });

  test("shows a manual edit, and a field that was removed from the desired object", async () => {
    const formatObjectDiff = async (object, live) => {
      const [{ before, after }] = (await diffObjects([object], indexByKey(live), dryRun)).apply;
      return buildObjectEffect(before, after).diff;
    };
    expect(
      await formatObjectDiff(desiredObject, { ...(await getStoredObject()), data: { one: "x", two: "2" } }),
    ).toContain('-  one: x\n+  one: "1"');
    expect(await formatObjectDiff({ ...desiredObject, data: { one: "1" } }, await getStoredObject())).toContain(
      '-  two: "2"',
    );
  });

  test("prunes only managed objects that hold no data", async () => {
    const namespace = withManagedLabel({ apiVersion: "v1", kind: "Namespace", metadata: { name: "n" } });
    const diff = await diffObjects([], indexByKey(desiredObject, namespace, buildConfigMap("unmanaged", {})), {});
    expect(diff).toEqual({ apply: [], prune: [desiredObject], release: [namespace] });
  });

  test("refuses to overwrite an unmanaged object", async () => {
    const kube = { read: async () => buildConfigMap("a", {}) };
    await expect(diffObjects([desiredObject], {}, kube)).rejects.toThrow(
      "kube-system/a: the object exists, and is not managed by Hawser",
    );
  });
});

describe("a diff hides", () => {
  test("a secret file, before and after", () => {
    const write = [{ path: "/login", content: "hunter2", mode: 0o600, secret: true }];
    expect(buildHostEffects({ write }, { "/login": "hunter1" })).toEqual([
      { action: "update", target: "/login", diff: "(hidden)" },
    ]);
  });

  test("a Secret's values, and says which changed", () => {
    const createSecret = (data, annotations) => ({
      apiVersion: "v1",
      kind: "Secret",
      metadata: { name: "s", annotations },
      data,
    });
    const copy = { "kubectl.kubernetes.io/last-applied-configuration": "hunter1" };
    const { diff } = buildObjectEffect(
      createSecret({ a: "hunter1", b: "hunter3" }, copy),
      createSecret({ a: "hunter2", b: "hunter3" }),
    );
    expect(diff).toContain("+  a: (hidden, changed)\n   b: (hidden)");
    expect(diff).not.toContain("hunter");
  });

  test.each([
    'password = "hunter2"',
    '    "auth": "hunter2",',
    "client-key-data: hunter2",
    "identitytoken='hunter2'",
    'https_proxy="http://me:hunter2@proxy:3128"',
    "url: https://me:hunter2@hunter2@example.org/path",
  ])("the secret in a replaced line such as %s", (line) => {
    const diff = formatTextDiff(`${line}\n`, "");
    expect(diff).toContain("(hidden)");
    expect(diff).not.toContain("hunter2");
  });
});
