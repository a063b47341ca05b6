import { readFileSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { buildAssumedFacts } from "../../src/blueprint/assumed-facts.ts";
import { compileBlueprint } from "../../src/blueprint/compile.ts";
import { WIREGUARD_UNIT } from "../../src/blueprint/plugins/mesh/backends.ts";
import { MESH } from "../../src/blueprint/plugins/mesh/names.ts";
import { parseSpec } from "../../src/blueprint/validate.ts";
import { buildClusterInput } from "../../src/spec/testing.ts";
import { type Family, getAddressAt, getFamily } from "../../src/util/address.ts";
import { capturePackets, probeConnections, waitForVerdict } from "./mesh/traffic.ts";
import { PolicyFixture, RANGES } from "./policy/fixture.ts";
import { getVerdict } from "./policy/prober.ts";
import { type ApiServer, startApiServer } from "./support/api-server.ts";
import { waitUntil } from "./support/cluster.ts";

const [CLIENT, SERVER, UNAUTHORIZED_POD] = ["default/client", "default/server", "default/unauthorized"];
const PLAINTEXT = "attack-at-dawn";

const MATRIX: [backend: string, name: string, families: Family[], mtu: number][] = [
  ["vxlan", "IPv4", [4], 1450],
  ["vxlan", "IPv6", [6], 1430],
  ["vxlan", "dual-stack, IPv6 first", [6, 4], 1430],
  ["wireguard", "IPv4", [4], 1440],
  ["wireguard", "IPv6", [6], 1420],
  ["wireguard", "dual-stack", [4, 6], 1440],
  ["host-gw", "IPv4", [4], 1500],
  ["host-gw", "IPv6", [6], 1500],
  ["host-gw", "dual-stack", [4, 6], 1500],
];

let api: ApiServer;
beforeAll(async () => {
  api = await startApiServer({ flags: ["--enable-admission-plugins=NodeRestriction"] });
});
afterAll(() => api.stop());

describe.each(MATRIX)("the mesh on %s, %s", (backend, _, families, mtu) => {
  let fixture: PolicyFixture;
  beforeAll(async () => {
    fixture = await PolicyFixture.start({ api, families, network: { backend } });
    await Promise.all([
      fixture.addPod(CLIENT, { node: "a", labels: { app: "client" } }),
      fixture.addPod(UNAUTHORIZED_POD, { node: "a" }),
      fixture.addPod(SERVER, { node: "b", labels: { app: "server" } }),
    ]);
  });
  afterAll(() => fixture.stop());

  const sendPlaintext = async () => {
    const payload = Buffer.from(`!${PLAINTEXT}`).toString("hex");
    for (const address of fixture.host(SERVER).addresses) {
      await fixture.prober.call("send", { host: CLIENT, address, port: 80, payload });
    }
    await probeConnections(fixture, CLIENT, SERVER);
    return fixture.prober.call("heard");
  };
  const podPackets = families.map((family) => `net ${RANGES[family].pods}`).join(" or ");

  it("carries TCP and UDP between nodes, and keeps the sender's address", async () => {
    expect(fixture.host(SERVER).addresses.map(getFamily)).toEqual(families);
    const results = await waitForVerdict(fixture, "open", CLIENT, SERVER);
    expect([...new Set(results.map(({ seen }) => seen))]).toEqual(fixture.host(CLIENT).addresses);
    await waitForVerdict(fixture, "open", SERVER, CLIENT);
  });

  it(`carries packets of ${mtu} bytes, in frames that fill the link and are not fragmented`, async () => {
    const inClient = ["nsenter", `--net=/proc/${fixture.host(CLIENT).holder.pid}/ns/net`];
    expect(await fixture.node("a").run([...inClient, "ip", "link", "show", "eth0"])).toContain(`mtu ${mtu} `);
    const { count } = await capturePackets(fixture, async () => {
      for (const address of fixture.host(SERVER).addresses) {
        const size = mtu - (getFamily(address) === 4 ? 28 : 48);
        await fixture.node("a").run([...inClient, "ping", "-c1", "-W5", "-Mdo", `-s${size}`, address]);
      }
    });
    expect(await count("len = 1514")).toBe(2 * families.length);
    expect(await count("ip[6:2] & 0x3fff != 0 or ip6[6] = 44")).toBe(0);
  });

  it("assigns a node the source address that the plugin declares", async () => {
    const [node] = fixture.blueprint.nodes;
    const expected =
      backend === "host-gw" ? node?.facts.addresses : node?.podCidrs.map((cidr) => getAddressAt(cidr, 0));
    const results = await waitForVerdict(fixture, "open", "node:a", SERVER);
    expect([...new Set(results.map(({ seen }) => seen))]).toEqual(expected);
  });

  it("masquerades what leaves the cluster", async () => {
    const results = await probeConnections(fixture, CLIENT, "outside-100");
    const seen = families.map((family) => results.find((result) => result.family === family)?.seen);
    expect(seen).toEqual(fixture.blueprint.nodes[0]?.facts.addresses);
  });

  it("completes a connection to a Service that began before kube-proxy had rules for it", async () => {
    const [node, family] = [fixture.node("a"), families[0]];
    const [range, ip] = [RANGES[family].services, family === 4 ? "ip" : "ip6"];
    await node.run(["ip", "route", "add", range, "via", fixture.address("outside-200", family)]);
    const early = fixture.prober.probe(
      [{ host: CLIENT, address: getAddressAt(range, 9), protocol: "TCP", port: 80 }],
      4,
    );
    await sleep(300);
    const rule = `${ip} daddr ${range} dnat ${ip} to ${fixture.address(SERVER, family)}`;
    await node.run(["nft", `table inet proxy { chain late { type nat hook prerouting priority -100; ${rule}; }; }`]);
    expect((await early).map(getVerdict)).toEqual(["open"]);
  });

  it(backend === "wireguard" ? "puts no plaintext on the wire" : "is readable on the wire", async () => {
    const { bytes, count } = await capturePackets(fixture, async () =>
      expect(await sendPlaintext()).toEqual({ [PLAINTEXT]: families.length }),
    );
    expect(bytes.includes(PLAINTEXT)).toBe(backend !== "wireguard");
    expect((await count(podPackets)) > 0).toBe(backend === "host-gw");
    expect((await count("udp port 51820")) > 0).toBe(backend === "wireguard");
  });

  it("enforces NetworkPolicy", async () => {
    await waitForVerdict(fixture, "open", UNAUTHORIZED_POD, SERVER);
    const ports = (["TCP", "UDP"] as const).map((protocol) => ({ protocol, port: 80 }));
    const ingress = [{ from: [{ podSelector: { matchLabels: { app: "client" } } }], ports }];
    const spec = { podSelector: { matchLabels: { app: "server" } }, ingress };
    await fixture.setPolicies([{ metadata: { name: "server", namespace: "default" }, spec }]);
    await waitForVerdict(fixture, "closed", UNAUTHORIZED_POD, SERVER);
    await waitForVerdict(fixture, "closed", CLIENT, SERVER, 81);
    await waitForVerdict(fixture, "open", CLIENT, SERVER);
  });

  if (families.length === 1) return;

  it("forwards without its agent, which restores lost routes when it restarts", async () => {
    const node = fixture.node("a");
    await node.stopAgent();
    await waitForVerdict(fixture, "open", CLIENT, SERVER);
    for (const family of families) await node.run(["ip", `-${family}`, "route", "flush", "proto", MESH.routeProtocol]);
    await waitForVerdict(fixture, "closed", CLIENT, SERVER);
    node.startAgent();
    await waitForVerdict(fixture, "open", CLIENT, SERVER);
  });

  if (backend === "wireguard") {
    it("keeps each private key on its host, for root alone", async () => {
      const nodes = JSON.stringify(await api.kube.list("/api/v1/nodes"));
      for (const node of [fixture.node("a"), fixture.node("b")]) {
        const input = readFileSync(node.path(MESH.privateKey), "utf8");
        expect(statSync(node.path(MESH.privateKey)).mode & 0o777).toBe(0o600);
        expect(nodes).toContain(await node.run(["wg", "pubkey"], { input }));
        expect(nodes + node.log).not.toContain(input.trim());
      }
    });

    it("sends no plaintext while the device is gone, and follows a new key", async () => {
      const node = fixture.node("a");
      await node.stopAgent();
      await node.run(["ip", "link", "delete", MESH.wireguard]);
      // A reachable gateway, so that a stray packet would be sent to it.
      for (const gateway of fixture.host("outside-100").addresses) {
        await node.run(["ip", "route", "replace", "default", "via", gateway]);
      }
      const { bytes, count } = await capturePackets(fixture, async () => expect(await sendPlaintext()).toEqual({}));
      expect(bytes.includes(PLAINTEXT)).toBe(false);
      expect(await count(podPackets)).toBe(0);

      await node.run(["rm", MESH.privateKey]);
      if (node.units.has(WIREGUARD_UNIT)) node.startUnit(WIREGUARD_UNIT);
      node.startAgent();
      await waitForVerdict(fixture, "open", CLIENT, SERVER);
      expect((await fixture.node("b").run(["wg", "show", MESH.wireguard, "peers"])).split("\n")).toHaveLength(1);
    });
  }

  it("deletes the routes and peer entries of a removed node", async () => {
    const node = fixture.node("a");
    const state = { vxlan: ["bridge", "fdb", "show", "dev", MESH.vxlan], wireguard: ["wg", "show", MESH.wireguard] }[
      backend
    ];
    const listResidue = async () => {
      const listings = [["ip", "-4", "route"], ["ip", "-6", "route"], ...(state ? [state] : [])];
      const text = (await Promise.all(listings.map((command) => node.run(command)))).join("\n");
      const { podCidrs = [], primaryAddress = "" } = fixture.blueprint.nodes[1] ?? {};
      return [...podCidrs, primaryAddress].filter((trace) => text.includes(trace));
    };
    expect(await listResidue()).toHaveLength(3);
    await api.kube.remove("/api/v1/nodes/b");
    await waitUntil("node b to be forgotten", async () => expect(await listResidue()).toEqual([]));
  });
});

it("has objects for kube-router that the API server accepts", async () => {
  const spec = parseSpec(buildClusterInput({ network: { mesh: { policyEngine: "kube-router" } } }));
  const objects = compileBlueprint(spec, buildAssumedFacts(spec)).objects.filter(
    ({ metadata }) => metadata.name === "kube-router",
  );
  const accepted = await Promise.all(objects.map((object) => api.kube.apply(object, { dryRun: true })));
  expect(accepted.map(({ kind }) => kind)).toEqual([
    "ServiceAccount",
    "ClusterRole",
    "ClusterRoleBinding",
    "DaemonSet",
  ]);
});
