import { describe, expect, it } from "vitest";
import { MESH } from "../../../src/blueprint/plugins/mesh/names.ts";
import { enforcePolicies } from "./barrier.ts";
import type { PolicyFixture } from "./fixture.ts";
import { readMacAddress, runIp } from "./fixture-node.ts";
import { buildIngressPolicy, expectTraffic, FAMILIES, selectPods } from "./shop.ts";

const encodePayload = (text: string) => Buffer.from(`!${text}`).toString("hex");

export function testForgery(fixture: () => PolicyFixture) {
  describe("a forged source", () => {
    const send = (host: string, address: string, text: string, source?: string) =>
      fixture().prober.call("send", { host, address, port: 80, payload: encodePayload(text), source });

    it("does not impersonate another pod, a node or an allowed outsider", async () => {
      const outsider = [{ ipBlock: { cidr: "192.0.2.100/32" } }, { ipBlock: { cidr: "2001:db8::100/128" } }];
      await enforcePolicies(fixture(), [
        buildIngressPolicy("web", { from: [selectPods("api"), selectPods("db"), ...outsider] }),
      ]);
      await expectTraffic(fixture(), {
        open: ["ops/monitor", "dev/api", "outside-200"].map((from) => `${from} shop/api 80`),
      });
      for (const family of FAMILIES) {
        const web = fixture().address("shop/web", family);
        for (const sender of ["ops/monitor", "dev/api", "outside-200"]) {
          // Between machines on one link, only the link's own switch can authenticate a source.
          const spoofedHosts = [
            "shop/api",
            "shop/db",
            "shop/web",
            "node:a",
            ...(sender.includes("/") ? ["outside-100"] : []),
          ];
          for (const spoofedHost of spoofedHosts)
            await send(sender, web, `${sender} as ${spoofedHost}`, fixture().address(spoofedHost, family));
        }
        await send("shop/db", web, "honest", fixture().address("shop/db", family));
        await send(
          "outside-200",
          fixture().address("shop/api", family),
          "forging works",
          fixture().address("outside-100", family),
        );
      }
      expect(await fixture().prober.call("heard")).toEqual({ honest: 2, "forging works": 2 });
    });

    it("does not intercept another pod's traffic, by its address or by its MAC", async () => {
      await enforcePolicies(fixture(), []);
      const { holder } = await fixture().addPod("shop/thief", { node: "a" });
      const mac = await readMacAddress(fixture().host("shop/web").holder.pid, "eth0");
      const taken = fixture().host("shop/web").addresses;
      await runIp(holder.pid, ...taken.map((address) => `address add ${address} dev eth0 nodad`));
      for (const change of ["link set eth0 up", `link set eth0 address ${mac}`]) {
        await runIp(holder.pid, change, "neighbour flush all");
        for (const family of FAMILIES) {
          await send(
            "shop/thief",
            fixture().address("shop/api", family),
            "thief",
            fixture().address("shop/web", family),
          );
        }
        expect(await fixture().prober.call("heard")).toEqual({});
        await expectTraffic(fixture(), { open: ["shop/api shop/web 80", "shop/db shop/web 80"] });
      }
      await fixture().removePod("shop/thief");
    });

    it("cannot be sent inside a tunnel packet that a pod crafts", async () => {
      await enforcePolicies(fixture(), [buildIngressPolicy("web", { from: [selectPods("db")] })]);
      const mac = await readMacAddress(fixture().host("node:a").holder.pid, MESH.vxlan);
      const encapsulate = (text: string) =>
        buildVxlanPacket(mac, fixture().address("shop/db", 4), fixture().address("shop/web", 4), encodePayload(text));
      const { port } = fixture().blueprint.spec.network;
      for (const host of ["ops/monitor", "dev/api", "node:b"]) {
        const addresses = host.includes("/") ? ["192.0.2.11", "10.244.0.0", "10.244.0.1"] : ["192.0.2.11"];
        for (const address of addresses)
          await fixture().prober.call("send", { host, address, port, payload: encapsulate(host) });
      }
      // A node is trusted, which shows that the packet is well-formed.
      expect(await fixture().prober.call("heard")).toEqual({ "node:b": 1 });
    });
  });
}

/** A UDP datagram to port 80, in a frame, with the header of VNI 1. */
function buildVxlanPacket(mac: string, from: string, to: string, payload: string): string {
  const toHexWord = (value: number) => value.toString(16).padStart(4, "0");
  const addresses = Buffer.from([from, to].flatMap((address) => address.split(".").map(Number))).toString("hex");
  const udp = `${toHexWord(4000)}${toHexWord(80)}${toHexWord(8 + payload.length / 2)}0000${payload}`;
  const buildIpHeader = (checksum: number) =>
    `4500${toHexWord(20 + udp.length / 2)}000000004011${toHexWord(checksum)}${addresses}`;
  const sum = (buildIpHeader(0).match(/..../g) ?? []).reduce((total, hex) => total + Number.parseInt(hex, 16), 0);
  return `0800000000000100${mac.replaceAll(":", "")}0200000000010800${buildIpHeader(0xffff - (sum % 0xffff))}${udp}`;
}
