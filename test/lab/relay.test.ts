/** The source that a node gives to what it forwards, with real packets and rules like kube-proxy's and flannel's. */
import type { ChildProcess } from "node:child_process";
import { execa } from "execa";
import { afterAll, beforeAll, expect, it } from "vitest";
import { buildRelayTable } from "../../src/agent/controllers/cis/relay.ts";
import { createNamespace, runIp } from "./policy/fixture-node.ts";
import { stopProcess } from "./support/api-server.ts";

const ECHO_PEER_SCRIPT = `require("net").createServer((c) => c.end(c.remoteAddress)).listen(80, "0.0.0.0", () => console.log())`;
const PROXY = `table ip proxy {
  chain services { ip daddr 192.0.2.1 tcp dport 30080 meta mark set 0x4000 dnat to 10.244.2.5:80; }
  chain prerouting { type nat hook prerouting priority dstnat; jump services; }
  chain output { type nat hook output priority -100; jump services; }
  chain postrouting {
    type nat hook postrouting priority srcnat
    meta mark 0x4000 masquerade
    ip saddr 10.244.0.0/16 ip daddr != 10.244.0.0/16 masquerade
  }
}`;
const config = { subnets: ["10.244.1.0/24"], podCidrs: ["10.244.0.0/16"], proxyMark: 0x4000, nodesAreAdmitted: false };
const members = [{ name: "other", controlPlane: false, declared: true, addresses: ["192.0.2.2"], podCidrs: [] }];

const namespaces: Record<string, ChildProcess> = {};
const runInNamespace = (namespace: string, command: string[], input = "") =>
  execa("nsenter", [`--net=/proc/${namespaces[namespace]?.pid}/ns/net`, ...command], { input, timeout: 10_000 });
const getSourceAddress = async (namespace: string, target: string) =>
  (await runInNamespace(namespace, ["bash", "-c", 'cat <"/dev/tcp/$0"', target])).stdout;
const loadTable = (body: string) =>
  runInNamespace(
    "node",
    ["nft", "-f", "-"],
    `table inet relay\ndelete table inet relay\ntable inet relay {\n${body}\n}\n`,
  );

beforeAll(async () => {
  namespaces.node = await createNamespace();
  await runIp(namespaces.node.pid, "link set lo up");
  await runInNamespace("node", ["sysctl", "-w", "net.ipv4.ip_forward=1"]);
  const links = {
    pod: ["10.244.1.254", "10.244.1.5"],
    remotePod: ["10.244.1.0", "10.244.2.5"],
    other: ["192.0.2.1", "192.0.2.2"],
  };
  for (const [name, [localAddress, peerAddress]] of Object.entries(links)) {
    namespaces[name] = await createNamespace([process.execPath, "-e", ECHO_PEER_SCRIPT]);
    const { pid } = namespaces[name];
    const pair = `link add ${name} up type veth peer eth0 netns ${pid}`;
    await runIp(namespaces.node.pid, pair, `address add ${localAddress} peer ${peerAddress} dev ${name}`);
    await runIp(
      pid,
      "link set eth0 up",
      `address add ${peerAddress} peer ${localAddress} dev eth0`,
      `route add default via ${localAddress}`,
    );
  }
  await runInNamespace("node", ["nft", "-f", "-"], PROXY);
});
afterAll(() => Promise.all(Object.values(namespaces).map(stopProcess)));

it("keeps a NodePort's clients from impersonating the host", async () => {
  const listSources = () =>
    Promise.all(["pod", "other", "node"].map((namespace) => getSourceAddress(namespace, "192.0.2.1/30080")));
  await loadTable("");
  expect(await listSources()).toEqual(["10.244.1.0", "10.244.1.0", "10.244.1.0"]);
  await loadTable(buildRelayTable(config, members));
  expect(await listSources()).toEqual(["10.244.1.1", "10.244.1.1", "10.244.1.0"]);
  expect(await getSourceAddress("pod", "10.244.2.5/80")).toBe("10.244.1.5");
});

it("does not masquerade a pod toward another node when policies allow node addresses", async () => {
  await loadTable(buildRelayTable(config, members));
  expect(await getSourceAddress("pod", "192.0.2.2/80")).toBe("192.0.2.1");
  await loadTable(buildRelayTable({ ...config, nodesAreAdmitted: true }, members));
  expect(await getSourceAddress("pod", "192.0.2.2/80")).toBe("10.244.1.5");
});
