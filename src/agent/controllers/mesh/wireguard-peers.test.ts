import { expect, test } from "vitest";
import type { MeshConfig, NodeInfo } from "../../../protocol/agent-config.ts";
import { listMeshPeers } from "./peers.ts";
import { diffPeers, parseDump } from "./wireguard-peers.ts";

const createKey = (n: number) => Buffer.alloc(32, n).toString("base64");
const config: MeshConfig = {
  backend: { type: "wireguard", port: 51820, userspace: false },
  mtu: 1440,
  interface: "eth0",
  address: "192.0.2.1",
  subnets: ["10.244.1.0/24"],
  podCidrs: ["10.244.0.0/16"],
  masquerade: true,
};
const createNode = (n: number, overrides: Partial<NodeInfo> = {}): NodeInfo => ({
  name: `n${n}`,
  controlPlane: false,
  declared: true,
  addresses: [`192.0.2.${n}`],
  podCidrs: [`10.244.${n}.0/24`],
  wireguardKey: createKey(n),
  ...overrides,
});
const formatDumpRow = (n: number) =>
  `${createKey(n)}\t(none)\t192.0.2.${n}:51820\t192.0.2.${n}/32,10.244.${n}.0/24\t0\t0\t0\t600\n`;
const createDeviceState = (...peers: number[]) =>
  parseDump(`${createKey(99)}\t${createKey(1)}\t51820\toff\n${peers.map(formatDumpRow).join("")}`);
const listChanges = (nodes: NodeInfo[], ...live: number[]) =>
  diffPeers(listMeshPeers(config, "n1", nodes), 51820, createDeviceState(...live)).map((words) => words.join(" "));

test("only the peers that differ are changed", () => {
  expect(listChanges([createNode(1), createNode(2), createNode(4)], 2, 3)).toEqual([
    `peer ${createKey(3)} remove`,
    `peer ${createKey(4)} endpoint 192.0.2.4:51820 allowed-ips 10.244.4.0/24,192.0.2.4/32 persistent-keepalive 600`,
  ]);
});

test.each<[string, Partial<NodeInfo>]>([
  ["no key yet", { wireguardKey: undefined }],
  ["an invalid key", { wireguardKey: `${createKey(2)} remove` }],
  ["this node's key", { wireguardKey: createKey(1) }],
  ["an invalid address", { addresses: ["192.0.2.2 dev lo"] }],
  ["a subnet outside the pod range", { podCidrs: ["0.0.0.0/0"] }],
  ["this node's subnet", { podCidrs: ["10.244.1.0/24"] }],
])("a node with %s is not a peer, and does not affect other peers", (_, overrides) => {
  expect(listChanges([createNode(2, overrides), createNode(3)], 3)).toEqual([]);
});

test("a key that two nodes publish stays with the one that had it", () => {
  const nodes = [createNode(2, { wireguardKey: createKey(3) }), createNode(3)];
  expect(listChanges(nodes, 3)).toEqual([]);
  expect(listChanges(nodes)).toEqual([]);
});

test("a node that was joined manually may not send from its self-reported address", () => {
  expect(listChanges([createNode(2, { declared: false })]).join()).toContain("allowed-ips 10.244.2.0/24 ");
});

test("parseDump omits the private key", () => {
  expect(createDeviceState()).toEqual({ publicKey: createKey(1), port: 51820, peers: new Map() });
});
