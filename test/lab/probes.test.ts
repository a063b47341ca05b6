/** The probes between hosts, with real packets between agents that each have a network namespace and nothing more. */

import { spawn } from "node:child_process";
import { join } from "node:path";
import { execa } from "execa";
import { afterEach, describe, expect, it, onTestFinished } from "vitest";
import { Host } from "../../src/agent/rpc/client.ts";
import { parseSpec } from "../../src/blueprint/validate.ts";
import { diagnose } from "../../src/diagnostics/diagnosis/index.ts";
import { addInspections, probeHosts } from "../../src/diagnostics/gather.ts";
import type { CheckedNode } from "../../src/diagnostics/types.ts";
import { FrameReader } from "../../src/protocol/frames.ts";
import { waitUntil } from "./support/cluster.ts";
import { buildDropRule } from "./support/network-faults.ts";
import { countRoundTrips } from "./support/round-trips.ts";

const AGENT = join(import.meta.dirname, "../../dist/agent.cjs");
const NAMES = ["cp-1", "w-1", "w-2"];
const getAddress = (name: string) => `198.51.100.${NAMES.indexOf(name) + 1}`;
const spec = parseSpec({
  name: "probes",
  nodes: NAMES.map((name) => ({
    name,
    address: getAddress(name),
    roles: [name === "cp-1" ? "control-plane" : "worker"],
  })),
});

const agents = new Map<string, { host: Host; pid: number }>();
afterEach(async () => {
  await Promise.all([...agents.values()].map(({ host }) => host.close()));
  agents.clear();
});

async function startAgent(name: string) {
  const boot = 'mount -t sysfs sysfs /sys; exec "$@"';
  const child = spawn("unshare", ["--net", "--mount", "sh", "-ec", boot, "sh", process.execPath, AGENT, "session"]);
  const reader = new FrameReader(child.stdout);
  await reader.line();
  const ended = new Promise<string>((resolve) => child.on("close", () => resolve("")));
  agents.set(name, {
    host: new Host({ name, address: name } as never, { child, reader, ended } as never),
    pid: child.pid ?? 0,
  });
}

const sh = async (name: string, script: string) =>
  (await execa("nsenter", ["--net", `--target=${agents.get(name)?.pid}`, "sh", "-ec", script])).stdout;

/** Three hosts on a switch, or w-2 behind it as behind a router. */
async function createNetwork({ routed = false } = {}) {
  await Promise.all([...NAMES, "switch"].map(startAgent));
  await sh(
    "switch",
    "ip link add hub mtu 1500 type bridge; ip link set hub up; ip address add 198.51.100.254/24 dev hub",
  );
  for (const name of NAMES) {
    const isBehind = routed && name === "w-2";
    await sh(
      "switch",
      `ip link add name ${name} type veth peer name eth0 netns ${agents.get(name)?.pid}
      ip link set dev ${name} ${isBehind ? "" : "master hub"} up`,
    );
    await sh(name, `ip link set lo up; ip link set eth0 up; ip address add ${getAddress(name)}/24 dev eth0`);
  }
  if (!routed) return;
  await sh(
    "switch",
    `sysctl -w net.ipv4.ip_forward=1 net.ipv4.conf.all.proxy_arp=1 net.ipv4.neigh.hub.proxy_delay=0 net.ipv4.neigh.w-2.proxy_delay=0; ip route add ${getAddress("w-2")} dev w-2`,
  );
}

async function runProbes({ unprovisioned = true } = {}) {
  const hosts = new Map(NAMES.map((name) => [name, agents.get(name)?.host as Host]));
  const nodes = NAMES.map(
    (name): CheckedNode => ({
      name,
      unprovisioned,
      controlPlane: name === "cp-1",
      worker: name !== "cp-1",
      addresses: [getAddress(name)],
      podCidrs: [],
      link: { name: "eth0", mtu: 1500 },
    }),
  );
  const evidence = await addInspections(hosts, await probeHosts(spec, hosts, nodes, 0.5));
  // These hosts share this machine's identity, and have not been set up to forward.
  const unrelated = ["cloned-identity", "forwarding-off", "bridge-netfilter-off"];
  const findings = diagnose(evidence).filter(({ cause }) => !unrelated.includes(cause));
  return {
    ...evidence,
    findings,
    lines: findings.map(({ cause, nodes, message }) => `${cause} [${nodes}] ${message}`),
  };
}

describe("on unprovisioned hosts", () => {
  it("passes every flow between nodes in four round trips, and leaves no listener", async () => {
    await createNetwork();
    const roundTripCount = await countRoundTrips(async () => {
      const { lines, results } = await runProbes();
      expect(lines).toEqual([]);
      expect(results.filter(({ status }) => status !== "passed")).toEqual([]);
      expect(results.filter(({ kind, flow }) => kind === "flow" && flow === "vxlan")).toHaveLength(6);
    });
    expect(roundTripCount).toBe(1 + 4);
    expect(await sh("cp-1", "ss -Hlntu")).toBe("");
  });

  it.each([
    [
      "input",
      "udp dport 8472 drop",
      "port-blocked [w-2] w-2: UDP 8472 from cp-1 and w-1 does not arrive; the mesh network needs it for pod traffic",
    ],
    [
      "output",
      "udp dport 8472 drop",
      "port-blocked [w-2] w-2: UDP 8472 from there does not arrive at cp-1 and w-1; the mesh network needs it for pod traffic",
    ],
    [
      "input",
      "ip saddr 198.51.100.1 tcp dport 10250 reject with tcp reset",
      "port-blocked [cp-1,w-2] w-2: TCP 10250 from cp-1 does not arrive; the cluster needs it for logs, exec and metrics",
    ],
  ])("names a rule on %s: %s", async (hook, rule, line) => {
    await createNetwork();
    await sh("w-2", buildDropRule(hook, rule));
    const { lines, findings } = await runProbes();
    expect(lines).toEqual([line]);
    expect(findings[0]?.evidence[0]).toBe(`on w-2, dropped by \`inet broken ${hook}: ${rule}\``);
    expect(await sh("w-2", "nft list tables")).toBe("table inet broken");
  });

  it.each([
    [
      "lookup 52",
      "ip route add default via 198.51.100.254 table 52",
      "sends the cluster's traffic to table 52 (default via",
    ],
    ["lookup 52", "ip route add unreachable default table 52", "sends the cluster's traffic to table 52 (unreachable"],
    ["blackhole", "true", "rejects the cluster's traffic"],
  ])("names the routing rule %s after `%s`, with a fix that works", async (action, setup, effect) => {
    await createNetwork();
    await sh(
      "w-2",
      `ip rule add priority 5210 fwmark 0x80000 unreachable; ip rule add priority 5270 ${action}; ${setup}`,
    );
    const { lines, findings } = await runProbes();
    expect(lines).toEqual([
      expect.stringContaining(`routing-rule [w-2] w-2: the routing rule \`5270: from all ${action}\` ${effect}`),
    ]);
    await sh("w-2", findings[0]?.fix.split("`")[1] ?? "false");
    expect((await runProbes()).lines).toEqual([]);
  });

  it("reports nothing for packets that are lost only once", async () => {
    await createNetwork();
    // The first round's three SYNs to each of two hosts.
    await sh("w-2", buildDropRule("input", "tcp dport 10250 quota until 360 bytes counter drop"));
    expect((await runProbes()).lines).toEqual([]);
    expect(await sh("w-2", "nft list table inet broken")).toMatch(/counter packets [1-9]/);
  });

  it("removes a trace's table and monitor when the agent is killed", async () => {
    await createNetwork();
    const { host, pid } = agents.get("w-2") ?? expect.unreachable();
    const holder = spawn("nsenter", ["--net", `--target=${pid}`, "sleep", "30"]);
    onTestFinished(() => void holder.kill());
    const listTraceState = async () =>
      (
        await execa(
          "nsenter",
          ["--net", `--target=${holder.pid}`, "sh", "-c", "nft list tables; pgrep --ns $$ --nslist net -l -x nft"],
          { reject: false },
        )
      ).stdout;
    await host.call("startTrace", { run: 7, selectors: [{ protocol: "tcp", server: getAddress("w-1"), port: 80 }] });
    expect(await listTraceState()).toMatch(/^table inet hawser_trace_7\n\d+ nft$/);
    process.kill(pid, "SIGKILL");
    await waitUntil("the cleanup", async () => expect(await listTraceState()).toBe(""), 5);
  });

  it("makes one finding of a firewall that closes everything", async () => {
    await createNetwork();
    await sh("w-2", buildDropRule("input", "ct state new drop"));
    expect((await runProbes()).lines).toEqual([
      expect.stringMatching(/^port-blocked \[w-2\] w-2: TCP .* and UDP \d+ from/),
    ]);
  });

  it.each([
    ["drops them in silence", false],
    ["asks for them to be split", true],
  ])("measures a path that %s", async (_, routed) => {
    await createNetwork({ routed });
    await sh("switch", "ip link set dev w-2 mtu 1379");
    expect((await runProbes()).lines).toEqual([expect.stringMatching(/^mtu \[w-2\] .* the path carries 1379$/)]);
  });

  it("names a port in use, a route into the pod range and nm-cloud-setup's rule", async () => {
    await createNetwork();
    await sh("w-1", "ip link add old type vxlan id 9 dstport 8472; ip link set old up");
    await sh("w-2", "ip route add 10.244.7.0/24 dev eth0; ip route add 10.0.0.0/8 via 198.51.100.254");
    await sh("cp-1", "ip rule add from 198.51.100.1 table 30400 priority 30400");
    expect((await runProbes()).lines).toEqual([
      "range-overlap [w-2] w-2: network.podCidrs 10.244.0.0/16 overlaps the route to 10.244.7.0/24 on eth0",
      expect.stringMatching(/^routing-rule \[cp-1\]/),
      "port-in-use [w-1] w-1: another process listens on UDP 8472, which the cluster needs",
    ]);
  });

  it("names a host whose packets leave by another interface", async () => {
    await createNetwork();
    await sh("switch", `ip link add name extra master hub up type veth peer name eth1 netns ${agents.get("w-2")?.pid}`);
    await sh(
      "w-2",
      "ip link set eth1 up; ip address add 203.0.113.3/24 dev eth1; ip route add 198.51.100.0/25 dev eth1 src 203.0.113.3",
    );
    expect((await runProbes()).lines).toEqual([
      "wrong-interface [w-2] w-2 reaches 198.51.100.1 through eth1 as 203.0.113.3, but its cluster address is 198.51.100.3 on eth0",
    ]);
  });
});

describe("on nodes, where the tunnel holds its port", () => {
  it("sees what arrives behind the firewall, takes no port, and leaves no table", async () => {
    await createNetwork();
    for (const name of NAMES) await sh(name, "ip link add tunnel type vxlan id 1 dstport 8472; ip link set tunnel up");
    const healthy = await runProbes({ unprovisioned: false });
    expect(healthy.lines).toEqual([]);
    const outcomes = new Set(healthy.results.map(({ protocol, status }) => `${protocol} ${status}`));
    expect([...outcomes].sort()).toEqual(["tcp skipped", "udp passed"]);

    await sh("w-1", buildDropRule("input", "udp dport 8472 drop"));
    await sh("w-2", buildDropRule("input", "meta length > 1401 drop"));
    expect((await runProbes({ unprovisioned: false })).lines).toEqual([
      expect.stringMatching(/^port-blocked \[w-1\]/),
      expect.stringMatching(/^mtu \[w-2\] .* the path carries 1401$/),
    ]);
    expect(await sh("w-2", "nft list tables")).toBe("table inet broken");
  });
});
