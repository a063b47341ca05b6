/** The ruleset against real packets, in plain network namespaces: one host, and one machine that simulates every peer. */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { buildAssumedFacts } from "../../src/blueprint/assumed-facts.ts";
import { compileFirewalls } from "../../src/blueprint/host-firewall.ts";
import { parseSpec } from "../../src/blueprint/validate.ts";
import { formatRuleset } from "../../src/firewall/ruleset.ts";
import { stopProcess } from "./support/api-server.ts";
import { waitUntil } from "./support/cluster.ts";

const CONNECT_SCRIPT = join(import.meta.dirname, "support/connect.mjs");
const HOST = { 4: "192.0.2.1", 6: "2001:db8::1" };
const PEERS = {
  controlPlane: { 4: "192.0.2.2", 6: "2001:db8::2" },
  worker: { 4: "192.0.2.3", 6: "2001:db8::3" },
  pod: { 4: "10.244.1.5", 6: "fd00:244::5" },
  neighbour: { 4: "192.168.9.9", 6: "fd12::9" },
  office: { 4: "198.51.100.9", 6: "2001:db8:5::9" },
  unauthorized: { 4: "203.0.113.9", 6: "2001:db8:9::9" },
};
type Peer = keyof typeof PEERS;
const ALL_PEERS = Object.keys(PEERS) as Peer[];
const OFFICE = { cidrBlocks: ["198.51.100.0/24"], ipv6CidrBlocks: ["2001:db8:5::/64"] };
const OFFICE_RANGES = Object.values(OFFICE).flat();

/** 30080 is a NodePort and 8099 a hostPort: DNAT sends both on to the pod behind the host. */
const PORTS = ["22", "2379", "2380", "6443", "9100", "10250", "30080", "8099", "8472/udp", "5353/udp"];
const LOCAL_POD = { 4: "10.244.0.2", 6: "fd00:244:0:1::2" };
const SERVICE = { 4: "10.96.0.20", 6: "fd00:96::20" };

const namespaces: Record<string, ChildProcess> = {};
const runInNamespace = (namespace: string, command: string[], input = "") =>
  execa("nsenter", [`--net=/proc/${namespaces[namespace]?.pid}/ns/net`, ...command], { input });
const runIp = (namespace: string, commands: string[]) =>
  runInNamespace(namespace, ["ip", "-batch", "-"], `${commands.join("\n")}\n`);
const buildAddressCommands = (link: string, pair: { 4: string; 6: string }) => [
  `address add ${pair[4]}/32 dev ${link}`,
  `address add ${pair[6]}/128 dev ${link} nodad`,
];

beforeAll(async () => {
  for (const name of ["host", "peers", "pod"]) {
    const command = ["--pdeathsig=KILL", "unshare", "--net", process.execPath, CONNECT_SCRIPT, "listen", ...PORTS];
    const child = spawn("setpriv", command, { stdio: ["ignore", "pipe", "inherit"] });
    namespaces[name] = child;
    await once(child.stdout, "data");
    await runInNamespace(name, ["sysctl", "net.ipv6.conf.default.accept_dad=0", "net.ipv6.conf.all.accept_dad=0"]);
  }
  await runIp("host", [
    `link add eth0 type veth peer name eth0 netns ${namespaces.peers?.pid}`,
    `link add cni0 type veth peer name eth0 netns ${namespaces.pod?.pid}`,
    ...["lo", "eth0", "cni0"].map((link) => `link set ${link} up`),
    ...["eth0", "cni0"].flatMap((link) => buildAddressCommands(link, HOST)),
    ...["0.0.0.0/0", "::/0"].map((range) => `route add ${range} dev eth0`),
    ...Object.values(LOCAL_POD).map((address) => `route add ${address} dev cni0`),
  ]);
  const viaHost = Object.values(HOST).flatMap((host) => [
    `route add ${host} dev eth0`,
    `route add default via ${host}`,
  ]);
  await runIp("peers", [
    "link set eth0 up",
    ...Object.values(PEERS).flatMap((pair) => buildAddressCommands("eth0", pair)),
    ...viaHost,
  ]);
  await runIp("pod", ["link set eth0 up", ...buildAddressCommands("eth0", LOCAL_POD), ...viaHost]);
  await runInNamespace("host", ["sysctl", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1"]);
  const nat = `table inet nat {
    chain services {
      type nat hook prerouting priority -100
      ip daddr ${SERVICE[4]} dnat ip to ${LOCAL_POD[4]}
      ip6 daddr ${SERVICE[6]} dnat ip6 to ${LOCAL_POD[6]}
      tcp dport { 30080, 8099 } dnat ip to ${LOCAL_POD[4]}:9100
      tcp dport { 30080, 8099 } dnat ip6 to [${LOCAL_POD[6]}]:9100
    }
    chain leaving {
      type nat hook postrouting priority 100
      iifname cni0 masquerade
    }
  }\n`;
  await runInNamespace("host", ["nft", "--file", "-"], nat);
  // Without rules everything is open, so whatever is closed below is closed by the ruleset.
  const open = Object.fromEntries(PORTS.map((port) => [port, ALL_PEERS]));
  await waitUntil("every port to respond", async () => expect(await listAllowedPeers()).toEqual(open), 20);
});
afterAll(() => Promise.all(Object.values(namespaces).map(stopProcess)));

async function loadRuleset(firewall: object) {
  const nodes = [HOST, PEERS.controlPlane, PEERS.worker].map((pair, index) => ({
    address: pair[4],
    internalAddress: Object.values(pair),
    roles: [index < 2 ? "control-plane" : "worker"],
  }));
  const network = { podCidrs: ["10.244.0.0/16", "fd00:244::/56"], serviceCidrs: ["10.96.0.0/12", "fd00:96::/112"] };
  const spec = parseSpec({ name: "test", nodes, network, firewall, ingress: { controller: "none" } });
  const { policyOf, listed } = compileFirewalls(spec, buildAssumedFacts(spec).hosts);
  await runInNamespace("host", ["nft", "--file", "-"], formatRuleset(policyOf(spec.nodes[0] as never), listed, [22]));
}

async function tryConnections(namespace: string, attempts: string[]) {
  const { stdout } = await runInNamespace(namespace, [process.execPath, CONNECT_SCRIPT, "connect", ...attempts]);
  return new Set(stdout.split("\n").filter(Boolean));
}

/** By port, the peers that get a response. A peer that gets one in only one family is shown as such. */
async function listAllowedPeers() {
  const formatAttempt = (port: string, peer: Peer, family: 4 | 6) => `${PEERS[peer][family]} ${HOST[family]} ${port}`;
  const all = PORTS.flatMap((port) =>
    ALL_PEERS.flatMap((peer) => [formatAttempt(port, peer, 4), formatAttempt(port, peer, 6)]),
  );
  const open = await tryConnections("peers", all);
  const listPeers = (port: string) =>
    ALL_PEERS.flatMap((peer) => {
      const families = ([4, 6] as const).filter((family) => open.has(formatAttempt(port, peer, family)));
      return families.length === 2 ? [peer] : families.map((family) => `${peer} over IPv${family}`);
    });
  return Object.fromEntries(PORTS.map((port) => [port, listPeers(port)]));
}

const GUARDED = {
  2379: ["controlPlane"],
  2380: ["controlPlane"],
  10250: ["controlPlane", "worker", "pod"],
  "8472/udp": ["controlPlane", "worker"],
  30080: ["controlPlane", "worker", "pod", "neighbour"],
};
const UNGUARDED = { 22: ALL_PEERS, 6443: ALL_PEERS, 9100: ALL_PEERS, 8099: ALL_PEERS, "5353/udp": ALL_PEERS };

describe("guard", () => {
  it("closes the cluster's ports to all but their sources, and no other port", async () => {
    await loadRuleset({});
    expect(await listAllowedPeers()).toEqual({ ...GUARDED, ...UNGUARDED });
  });

  it("does not let a pod impersonate its node by being masqueraded", async () => {
    await loadRuleset({});
    const attempts = (ports: string[]) =>
      ports.flatMap((port) => ([4, 6] as const).map((f) => `${LOCAL_POD[f]} ${PEERS.controlPlane[f]} ${port}`));
    const open = await tryConnections("pod", attempts(["2379", "8472/udp", "10250", "9100"]));
    expect(open).toEqual(new Set(attempts(["10250", "9100"])));
  });

  it("follows the lists of sources; a rule for all protocols opens no guarded port", async () => {
    await loadRuleset({
      apiCidrs: OFFICE_RANGES,
      nodePortCidrs: OFFICE_RANGES,
      joinCidrs: ["192.168.9.0/24", "fd12::/64"],
      additionalNodeIngressRules: [
        { protocol: "-1", cidrBlocks: ["0.0.0.0/0"], ipv6CidrBlocks: ["::/0"] },
        { protocol: "tcp", fromPort: 9100, ...OFFICE },
      ],
      additionalControlPlaneIngressRules: [{ protocol: "tcp", fromPort: 2379, ...OFFICE }],
    });
    expect(await listAllowedPeers()).toEqual({
      ...UNGUARDED,
      2379: ["controlPlane", "office"],
      2380: ["controlPlane"],
      6443: ["controlPlane", "worker", "pod", "neighbour", "office"],
      10250: ["controlPlane", "worker", "pod", "neighbour"],
      30080: ["controlPlane", "worker", "pod", "neighbour", "office"],
      "8472/udp": ["controlPlane", "worker", "neighbour"],
    });
  });
});

describe("strict", () => {
  it("also closes all else, hostPorts included, but SSH and the additional rules", async () => {
    await loadRuleset({
      mode: "strict",
      additionalNodeIngressRules: [
        { protocol: "udp", fromPort: 5353, sourceSecurityGroupRoles: ["controlplane"] },
        { protocol: "-1", ...OFFICE },
        { protocol: "50", ...OFFICE },
      ],
    });
    // Neighbours must be found again under the rules.
    await Promise.all(["host", "peers"].map((namespace) => runIp(namespace, ["neighbour flush dev eth0"])));
    const rest = { 22: ALL_PEERS, 6443: ALL_PEERS, 9100: ["office"], 8099: ["office"] };
    expect(await listAllowedPeers()).toEqual({ ...GUARDED, ...rest, "5353/udp": ["controlPlane", "office"] });
  });

  it("lets the host and its pods connect outward", async () => {
    await loadRuleset({ mode: "strict" });
    for (const [namespace, source] of Object.entries({ host: HOST, pod: LOCAL_POD })) {
      const attempts = ([4, 6] as const).map((family) => `${source[family]} ${PEERS.unauthorized[family]} 9100`);
      expect(await tryConnections(namespace, attempts)).toEqual(new Set(attempts));
    }
  });
});

it.each([
  [{}, ["controlPlane", "worker", "pod"]],
  [{ mode: "strict", nodePortCidrs: OFFICE_RANGES }, ["controlPlane", "worker", "pod"]],
  [{ additionalNodeIngressRules: [{ protocol: "-1", ...OFFICE }] }, ["controlPlane", "worker", "pod", "office"]],
  [{ mode: "off" }, ALL_PEERS],
])("with %j, pods and Services are routed to only for %j", async (firewall, expectedPeers) => {
  await loadRuleset(firewall);
  const listAttempts = (peers) =>
    peers.flatMap((peer) => [LOCAL_POD, SERVICE].flatMap((to) => [4, 6].map((f) => `${PEERS[peer][f]} ${to[f]} 9100`)));
  expect(await tryConnections("peers", listAttempts(ALL_PEERS))).toEqual(new Set(listAttempts(expectedPeers)));
});

it("off removes the table", async () => {
  await loadRuleset({});
  await loadRuleset({ mode: "off" });
  expect((await runInNamespace("host", ["nft", "list", "tables"])).stdout).toBe("table inet nat");
});
