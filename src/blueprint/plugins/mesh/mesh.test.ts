import { expect, test } from "vitest";
import type { HostState } from "../../../agent/rpc/handlers/observe.ts";
import { listConflictingCniFiles } from "../../../plan/diff/conflicting-cni.ts";
import { buildClusterInput, CONTROL_PLANE } from "../../../spec/testing.ts";
import type { HostFacts } from "../../../state/host-facts.ts";
import { buildAssumedFacts } from "../../assumed-facts.ts";
import { compileBlueprint } from "../../compile.ts";
import { parseSpec } from "../../validate.ts";

const DUAL_STACK = { podCidrs: ["10.244.0.0/16", "fd00:244::/56"], serviceCidrs: ["10.96.0.0/12", "fd00:96::/112"] };

/** A control plane and a worker, with some of the worker's facts replaced. */
function compileMeshCluster(network: object, worker: Partial<HostFacts> = {}) {
  const spec = parseSpec(
    buildClusterInput({ network, nodes: [CONTROL_PLANE, { name: "w-1", address: "203.0.113.21" }] }),
  );
  const facts = buildAssumedFacts(spec);
  Object.assign(facts.hosts["w-1"] ?? {}, worker);
  const blueprint = compileBlueprint(spec, facts);
  const host = blueprint.hosts["w-1"];
  if (!host) throw new Error("blueprint.hosts has no entry for w-1");
  const getFileContent = (name: string) => host.files.find(({ path }) => path.endsWith(name))?.content ?? "";
  return { ...blueprint, host, getFileContent };
}

const buildLinkFacts = (networks: string[], mtu = 1500) => ({ link: { name: "eth0", mtu, networks } });

test.each([
  [{}, ["vxlan udp 8472"]],
  [{ backend: "wireguard", port: 51999 }, ["wireguard udp 51999"]],
  [{ backend: "host-gw" }, []],
])("%j needs the flows %j", (network, expected) => {
  const flows = compileMeshCluster(network).flows.filter(({ name }) => /^(vxlan|wireguard|host-gw)$/.test(name));
  expect(flows.map(({ name, protocol, fromPort }) => `${name} ${protocol} ${fromPort}`)).toEqual(expected);
});

test("wireguard-go is installed only where the kernel has no WireGuard", () => {
  const [kernel, userspace] = [false, true].map((lacksWireguard) => {
    const { modules, executables, units } = compileMeshCluster({ backend: "wireguard" }, { lacksWireguard }).host;
    return [...modules, ...executables, ...units].filter((name) => /wireguard|^wg$/.test(name));
  });
  expect(kernel).toEqual(["wireguard", "wg"]);
  expect(userspace).toEqual(["wg", "wireguard-go", "hawser-wireguard.service"]);
});

test("host-gw rejects nodes on different networks, unless the prefix is full-length", () => {
  expect(() => compileMeshCluster({ backend: "host-gw" }, buildLinkFacts(["203.0.113.0/24"]))).toThrow(
    "w-1: host-gw needs all nodes on one link, but cp-1 (198.51.100.11) is outside 203.0.113.0/24 on eth0",
  );
  expect(() => compileMeshCluster({ backend: "host-gw" }, buildLinkFacts(["203.0.113.21/32"]))).not.toThrow();
  expect(() => compileMeshCluster({ backend: "vxlan" }, buildLinkFacts(["203.0.113.0/24"]))).not.toThrow();
});

test("a link MTU too small for IPv6 inside the tunnel is rejected", () => {
  expect(() => compileMeshCluster({ backend: "wireguard", ...DUAL_STACK }, buildLinkFacts([], 1330))).toThrow(
    "w-1: the pod MTU on eth0 is 1270, but IPv6 requires at least 1280",
  );
});

test("forwarding sets accept_ra only on advertisedLinks", () => {
  const listAcceptRaKeys = (advertisedLinks: string[]) =>
    Object.keys(compileMeshCluster(DUAL_STACK, { advertisedLinks }).host.sysctls).filter((key) =>
      key.endsWith("accept_ra"),
    );
  expect(listAcceptRaKeys(["eth0.7"])).toEqual(["net.ipv6.conf.eth0/7.accept_ra"]);
  expect(listAcceptRaKeys([])).toEqual([]);
});

test("kube-router replaces the built-in engine, and only enforces NetworkPolicy", () => {
  const { objects, getFileContent } = compileMeshCluster({
    ...DUAL_STACK,
    nodePortRange: "30000-30999",
    mesh: { policyEngine: "kube-router" },
  });
  const chain = JSON.parse(getFileContent("10-hawser.conflist")).plugins.map(({ type }: { type: string }) => type);
  expect(chain).toEqual(["bridge", "portmap"]);
  expect(JSON.parse(getFileContent("agent.json")).duties).not.toHaveProperty("policy");
  const flags = [
    ...["--run-firewall=true", "--run-router=false", "--run-service-proxy=false", "--enable-ipv6=true"],
    ...["--service-cluster-ip-range=10.96.0.0/12,fd00:96::/112", "--service-node-port-range=30000-30999"],
  ];
  expect(objects.find(({ kind, metadata }) => kind === "DaemonSet" && metadata.name === "kube-router")).toMatchObject({
    spec: { template: { spec: { containers: [{ args: expect.arrayContaining(flags) }] } } },
  });
});

test.each([
  ["mesh", "hawser.vxlan"],
  ["flannel", "flannel.*"],
  ["calico", "cali*"],
])("network managers are configured to ignore %s's links", (plugin, name) => {
  const { getFileContent } = compileMeshCluster({ plugin });
  expect(getFileContent("NetworkManager/conf.d/zz-hawser.conf")).toContain(`interface-name:${name};`);
  for (const fileName of ["00-hawser.network", "00-hawser.link"])
    expect(getFileContent(fileName).split(/[= \n]/)).toContain(name);
});

test.each([
  ["mesh", "05-cilium.conflist 10-flannel.conflist 87-podman.conflist", "05-cilium.conflist 10-flannel.conflist"],
  ["mesh", "01-a.conf 02-b.json 03-c.conflist.bak calico-kubeconfig 10-hawser.conflist", "01-a.conf 02-b.json"],
  ["mesh", "00-multus.conf", "00-multus.conf"],
  ["mesh", "00-multus.conf 10-hawser.conflist", ""],
  ["flannel", "10-hawser.conflist 87-podman.conflist", "10-hawser.conflist 87-podman.conflist"],
  ["flannel", "10-flannel.conflist 87-podman.conflist", ""],
  ["none", "05-cilium.conflist", ""],
])("with %s, of the CNI files %s, these conflict: '%s'", (plugin, present, expected) => {
  const cniFiles = present.split(" ").map((name) => `/etc/cni/net.d/${name}`);
  const conflictingFiles = listConflictingCniFiles(compileMeshCluster({ plugin }).host, { cniFiles } as HostState);
  expect(conflictingFiles.join(" ").replaceAll("/etc/cni/net.d/", "")).toBe(expected);
});
