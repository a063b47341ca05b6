import type { ChildProcess } from "node:child_process";
import { waitFor } from "../../src/util/wait.ts";
import { createNamespace, type FixtureNode, runIp } from "../../test/lab/policy/fixture-node.ts";
import { stopProcess } from "../../test/lab/support/api-server.ts";

/** Two pods on different nodes. */
export interface PodPair {
  client: ChildProcess;
  server: ChildProcess;
  serverAddress: string;
}

export interface ManualDatapath extends PodPair {
  /** Runs `work` while each node has one masquerading rule, and so tracks connections as any node with Services must. */
  withConntrack<T>(work: () => Promise<T>): Promise<T>;
  stop(): Promise<unknown>;
}

const MASQUERADE = `table ip nat { chain out {
  type nat hook postrouting priority srcnat; ip saddr 10.244.0.0/16 ip daddr != 10.244.0.0/16 masquerade; }; }`;

const SIDES = [
  { self: 1, peer: 2 },
  { self: 2, peer: 1 },
];

/**
 * A switch, two nodes and two pods, joined by `ip` commands alone: no agent, no nftables, no connection tracking.
 * `tools` provides the WireGuard executables.
 */
export async function buildManualDatapath(backend: string, mtu: number, tools: FixtureNode): Promise<ManualDatapath> {
  const [hub, client, server] = await Promise.all([createNamespace(), createNamespace(), createNamespace()]);
  const holders = [hub, client, server];
  const nodes: string[][] = [];
  await runIp(hub.pid, "link add switch up type bridge");
  if (backend === "wireguard") {
    for (const { self } of SIDES) tools.write(`/run/key${self}`, await tools.run(["wg", "genkey"]), 0o600);
  }
  for (const { self, peer } of SIDES) {
    const [node, pod] = [await createNamespace(), self === 1 ? client : server];
    holders.push(node);
    const inNode = ["nsenter", `--net=/proc/${node.pid}/ns/net`];
    nodes.push(inNode);
    await tools.run([...inNode, "sysctl", "-q", "net.ipv4.ip_forward=1"]);
    await runIp(hub.pid, `link add port${self} up master switch type veth peer eth0 netns ${node.pid}`);
    await runIp(
      node.pid,
      `address add 192.0.2.${self}/24 dev eth0`,
      "link set eth0 up",
      `link add cni0 up mtu ${mtu} type bridge`,
      `address add 10.244.${self}.1/24 dev cni0`,
      `link add pod up mtu ${mtu} master cni0 type veth peer eth0 mtu ${mtu} netns ${pod.pid}`,
    );
    await runIp(
      pod.pid,
      `address add 10.244.${self}.2/24 dev eth0`,
      "link set eth0 up",
      `route add default via 10.244.${self}.1`,
    );

    const route = `route add 10.244.${peer}.0/24`;
    if (backend === "host-gw") await runIp(node.pid, `${route} via 192.0.2.${peer}`);
    else if (backend === "vxlan") {
      const endpoints = `local 192.0.2.${self} remote 192.0.2.${peer} dev eth0`;
      await runIp(
        node.pid,
        `link add tunnel up mtu ${mtu} type vxlan id 1 ${endpoints} dstport 8472 nolearning`,
        `address add 10.244.${self}.0/32 dev tunnel`,
        `${route} via 10.244.${peer}.0 dev tunnel onlink`,
      );
    } else {
      const device = `wg${self}`;
      await runIp(node.pid, `link add ${device} type wireguard`).catch(() => {
        holders.push(tools.start([...inNode, "wireguard-go", "--foreground", device]));
      });
      const key = await tools.run(["wg", "pubkey"], { input: await tools.run(["cat", `/run/key${peer}`]) });
      const settings = `private-key /run/key${self} listen-port 51820 peer ${key} endpoint 192.0.2.${peer}:51820`;
      const command = `wg set ${device} ${settings} allowed-ips 10.244.${peer}.0/24`.split(" ");
      await waitFor(device, { timeoutSeconds: 10 }, () => tools.run([...inNode, ...command]));
      await runIp(node.pid, `link set ${device} mtu ${mtu} up`, `${route} dev ${device}`);
    }
  }
  const runNft = (rules: string): Promise<unknown> =>
    Promise.all(nodes.map((inNode) => tools.run([...inNode, "nft", rules])));
  return {
    client,
    server,
    serverAddress: "10.244.2.2",
    withConntrack: (work) =>
      runNft(MASQUERADE)
        .then(work)
        .finally(() => runNft("flush ruleset")),
    stop: () => Promise.all(holders.map(stopProcess)),
  };
}
