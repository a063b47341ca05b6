import { describe, expect, it } from "vitest";
import { parseSpec } from "../blueprint/validate.ts";
import { getCatalogVersions } from "../catalog/index.ts";
import { buildAppliedRecord } from "../execute/steps/record.ts";
import {
  checkEtcdChange,
  checkPartialRollouts,
  checkSupport,
  listVersionNotes,
} from "../plan/preconditions/versions.ts";
import { buildClusterInput } from "../spec/testing.ts";
import { formatError } from "../util/errors.ts";
import { getRunningVersions, resolveSpec } from "./resolution.ts";
import { createHostRecord, createHostState } from "./testing.ts";

const parseSections = (sections = {}) => parseSpec(buildClusterInput(sections));

/** A cluster that `sections` created, with its record changed by `stored` and a control plane that runs `observed`. */
function createCluster(sections, observed = {}, stored = {}) {
  const { record, spec } = resolveSpec(parseSections(sections), { states: [] });
  const applied = { ...record, defaults: { ...record.defaults, ...stored } };
  const { containerd, runc, etcd, node } = { ...spec.versions, ...observed };
  const host = createHostState();
  const state = createHostState({
    record: createHostRecord({
      cluster: { name: "test", caFingerprint: "AB" },
      artifacts: { containerd: { version: containerd, files: {} }, runc: { version: runc, files: {} } },
    }),
    installed: { ...host.installed, runtime: node },
    controlPlane: { ...host.controlPlane, version: observed.kubernetes ?? spec.kubernetes.version, etcdVersion: etcd },
  });
  return { states: [state], existing: { applied, running: getRunningVersions(applied, [state]) } };
}

const resolveSections = (sections, cluster = { states: [] }) => resolveSpec(parseSections(sections), cluster).spec;
const withVersion = (version, sections = {}) => ({ kubernetes: { version }, ...sections });
const OLD_PINS = { containerd: "2.3.4", runc: "1.4.3", etcd: "3.6.11", coredns: "1.12.1", crictl: "none" };

describe("a new cluster", () => {
  it("gets the catalog's versions for its minor", () => {
    expect(resolveSections(withVersion("1.35")).versions).toEqual(getCatalogVersions("1.35.0"));
  });

  it.each([
    [{}, {}, "nftables"],
    [withVersion("1.34.9"), {}, "iptables"],
    [withVersion("1.34.10"), {}, "nftables"],
    [withVersion("1.33"), {}, "iptables"],
    [{}, { machine: { ...createHostState().machine, kernel: "4.18.0-553.el8" } }, "iptables"],
    [{}, { nftVersion: "0.9.8" }, "iptables"],
    [{ network: { kubeProxy: "nftables" } }, { nftVersion: "0.9.8" }, "nftables"],
  ])("with %j gets a kube-proxy mode that works", (sections, host, mode) => {
    expect(resolveSections(sections, { states: [createHostState(host)] }).network.kubeProxy).toBe(mode);
  });
});

describe("an existing cluster", () => {
  const cluster = createCluster(withVersion("1.35.4", { versions: OLD_PINS }));

  it("retains every version that the file omits", () => {
    expect(resolveSections({}, cluster)).toMatchObject({ kubernetes: { version: "1.35.4" }, versions: OLD_PINS });
  });

  it("gets notes on newer releases, and on an end of life that its file does not show", () => {
    const old = createCluster(withVersion("1.34.13", { versions: OLD_PINS }));
    const notes = listVersionNotes(parseSections(), resolveSections({}, old), new Map()).join("\n");
    expect(notes).toContain("Kubernetes 1.34 reached its end of life on 2026-10-27");
    expect(notes).toContain(`runc ${getCatalogVersions("1.34.0").runc} (in use: 1.4.3)`);
  });

  it("changes only the component that the file names, up or down", () => {
    for (const runc of ["1.5.4", "1.3.7"])
      expect(resolveSections({ versions: { runc } }, cluster).versions).toMatchObject({ ...OLD_PINS, runc });
  });

  it("gets the catalog's components with a new Kubernetes release, but none that is older than it has", () => {
    const ahead = createCluster(withVersion("1.36.4", { versions: OLD_PINS }), { containerd: "2.99.0" });
    expect(resolveSections(withVersion("1.37"), ahead).versions).toMatchObject({
      ...getCatalogVersions("1.37.0"),
      containerd: "2.99.0",
    });
  });

  it("resolves a minor version to the catalog's patch, unless it runs a later one", () => {
    expect(resolveSections(withVersion("1.35"), cluster).kubernetes.version).toBe(
      parseSections(withVersion("1.35")).kubernetes.version,
    );
    expect(resolveSections(withVersion("1.35"), createCluster(withVersion("1.35.99"))).kubernetes.version).toBe(
      "1.35.99",
    );
  });

  it("uses its hosts' versions after an upgrade that failed before it changed any", () => {
    const failed = createCluster(withVersion("1.37.4"), { kubernetes: "1.36.8", etcd: "3.6.18" });
    expect(resolveSections({}, failed)).toMatchObject({
      kubernetes: { version: "1.36.8" },
      versions: { etcd: "3.6.18" },
    });
  });

  it("retains the kube-proxy mode that it was created with, through an upgrade", () => {
    expect(resolveSections(withVersion("1.36"), cluster).network.kubeProxy).toBe("iptables");
  });

  it("retains a default that has since changed, with what is derived from it, until the file sets the field", () => {
    const older = createCluster({}, {}, { "dns.replicas": 1, "network.serviceCidrs": ["10.43.0.0/16"] });
    expect(resolveSections({}, older).dns).toMatchObject({ replicas: 1, address: "10.43.0.10" });
    expect(resolveSections({ dns: { replicas: 2 } }, older).dns.replicas).toBe(2);
  });

  it("returns a field that is removed from the file to its default", () => {
    expect(resolveSections({}, createCluster({ dns: { replicas: 5 } })).dns.replicas).toBe(2);
  });

  it("gets the current release of a component that it starts to use", () => {
    const clusterWithoutIngress = createCluster({ ingress: { controller: "none" }, versions: { traefik: "3.1.0" } });
    expect(resolveSections({}, clusterWithoutIngress).versions.traefik).toBe(getCatalogVersions("1.37.0").traefik);
  });

  it("treats a copy of a Spec like the Spec, and a value that a caller has changed as written", () => {
    const spec = parseSections();
    const resolveCopy = (kubernetes) =>
      resolveSpec({ ...spec, kubernetes: { ...spec.kubernetes, ...kubernetes } }, cluster);
    expect(resolveCopy({ sans: ["a.example.org"] }).spec.kubernetes).toMatchObject({
      version: "1.35.4",
      sans: ["a.example.org"],
    });
    expect(resolveCopy({ version: "1.36.1" }).spec.kubernetes.version).toBe("1.36.1");
  });

  it("stores only the versions that the file names in its applied spec", () => {
    const { record } = resolveSpec(parseSections({ versions: { runc: "1.5.4" } }), cluster);
    expect(record.spec.versions).toEqual({ runc: "1.5.4" });
    expect(record.versions).toMatchObject({ ...OLD_PINS, runc: "1.5.4" });
  });
});

describe("an upgrade that has stopped", () => {
  const cluster = createCluster(withVersion("1.36.4", { versions: OLD_PINS }));
  const { spec, record: retained } = resolveSpec(parseSections(withVersion("1.37")), cluster);
  const observedState = { applied: { ...cluster.existing.applied, established: true, objects: [] } };
  const blueprint = { nodes: [], objects: [] };
  const applied = buildAppliedRecord("start", {
    spec,
    retained,
    blueprint,
    observed: observedState,
    requests: {},
    stagedChanges: {},
    now: 0,
  });
  const createStoppedCluster = (version) => {
    const states = cluster.states.map((state) => ({ ...state, controlPlane: { ...state.controlPlane, version } }));
    return { states, existing: { applied, running: getRunningVersions(applied, states) } };
  };

  it("upgrades nothing once the file is reverted", () => {
    expect(resolveSections(withVersion("1.36.4"), createStoppedCluster("1.36.4")).versions).toMatchObject(OLD_PINS);
  });

  it("upgrades the other components when it is resumed after the control planes", () => {
    expect(resolveSections(withVersion("1.37"), createStoppedCluster(spec.kubernetes.version)).versions).toEqual(
      spec.versions,
    );
  });
});

it("a version that few hosts run does not spread unless the file names it", () => {
  const cluster = createCluster({ versions: OLD_PINS });
  const states = [...createCluster({ versions: { ...OLD_PINS, runc: "1.99.0" } }).states, ...cluster.states];
  const mixed = {
    states,
    existing: { ...cluster.existing, running: getRunningVersions(cluster.existing.applied, states) },
  };
  const listFailures = (sections) =>
    checkPartialRollouts(parseSections(sections), resolveSections(sections, mixed), states).map(formatError);
  expect(listFailures({})).toEqual([expect.stringMatching(/runc 1.99.0 runs on only 1 of 2 hosts.*or to 1.4.3/s)]);
  expect(listFailures({ versions: { runc: "1.99.0" } })).toEqual([]);
});

describe("a bundle", () => {
  const images = ["1.12.1", "1.13.1"].map((version) => ({ reference: `registry.k8s.io/coredns/coredns:v${version}` }));
  const bundle = { files: [{ name: "kubelet", version: "1.34.3" }], images };

  it("decides whether a new cluster has metrics-server by default", () => {
    const withImage = { ...bundle, images: [{ reference: "registry.k8s.io/metrics-server/metrics-server:v0.9.1" }] };
    expect(resolveSections({}, { states: [], bundle }).metricsServer.enabled).toBe(false);
    expect(resolveSections({}, { states: [], bundle: withImage })).toMatchObject({
      metricsServer: { enabled: true },
      versions: { metricsServer: "0.9.1" },
    });
    expect(resolveSections({}, { ...createCluster(withVersion("1.34.3")), bundle }).metricsServer.enabled).toBe(true);
  });

  it("decides the kube-proxy mode by its own patch release", () => {
    expect(resolveSections(withVersion("1.34"), { states: [], bundle }).network.kubeProxy).toBe("iptables");
  });

  it("upgrades no component to the version of an add-on's image", () => {
    const cluster = createCluster(withVersion("1.34.3", { versions: OLD_PINS }));
    expect(resolveSections({}, { ...cluster, bundle }).versions.coredns).toBe("1.12.1");
  });
});

describe("etcd", () => {
  it.each([
    [{ versions: { etcd: "3.6.11" } }, ["3.6.18"], "cannot go down from 3.6.18 to 3.6.11"],
    [
      { artifacts: { images: { etcd: "r.example.org/etcd:3.6.18-0" } } },
      ["3.6.18", "3.7.5"],
      "Set artifacts.images.etcd to 3.7.5",
    ],
    [{ versions: { etcd: "3.7.5" } }, ["3.5.37", "3.6.18"], "cannot skip a minor version"],
    [{ versions: { etcd: "3.6.18" } }, ["3.5.16"], "safe only from 3.5.26 on"],
    [{ versions: { etcd: "3.7.5" } }, ["3.6.5"], "safe only from 3.6.11 on"],
  ])("refuses %j over %j", (sections, running, message) => {
    expect(checkEtcdChange(resolveSections(sections), running).map(formatError)).toEqual([
      expect.stringContaining(message),
    ]);
  });

  it.each([[["3.6.11"]], [["3.6.18", "3.7.5"]], [["3.7.5"]], [[]]])("upgrades to 3.7.5 from %j", (running) => {
    expect(checkEtcdChange(resolveSections({ versions: { etcd: "3.7.5" } }), running)).toEqual([]);
  });

  it("is refused at a version that the running Kubernetes cannot start", () => {
    const spec = resolveSections({ versions: { etcd: "3.7.5" } }, createCluster(withVersion("1.33")));
    expect(checkSupport(spec).map(formatError).join()).toContain("it runs with Kubernetes 1.34 and later");
  });
});
