import { beforeAll, describe, expect, it } from "vitest";
import { startHost, stopHost } from "../../src/lab/index.ts";
import type { Family } from "../../src/util/address.ts";
import { expectService, listTraces, testPodsAndServices, useMesh } from "../lab/mesh/cluster.ts";
import { useHosts } from "../lab/support/cluster.ts";

const CLUSTERS: [name: string, backend: string, families: Family[], controlPlanes: number][] = [
  ["IPv6-only on wireguard", "wireguard", [6], 1],
  ["dual-stack on host-gw, IPv6 first", "host-gw", [6, 4], 1],
  ["IPv6-only on vxlan, with three control planes", "vxlan", [6], 3],
];

describe.each(CLUSTERS)("%s", (_, backend, families, controlPlanes) => {
  const cluster = useHosts({ controlPlanes, workers: 1, extraHosts: ["outsider"] });
  const listNodes = () => cluster.lab.hosts.filter(({ role }) => role !== "extra");
  const listAllTraces = () => Promise.all(listNodes().map(({ name }) => listTraces(cluster, name)));
  const dropUnusedFamily = async (host: string) => {
    if (!families.includes(4)) await cluster.sh(host, "ip -4 address flush dev eth0");
  };
  let before: string[];

  beforeAll(async () => {
    for (const { name } of listNodes()) await dropUnusedFamily(name);
    before = await listAllTraces();
    cluster.edit((file) => {
      useMesh(file, backend, families);
      for (const [index, { ipv6 }] of listNodes().entries()) file.nodes[index].address = ipv6;
    });
    await cluster.up();
    await cluster.connect();
  });

  testPodsAndServices(cluster, families);

  it("carries pod traffic again after the worker has rebooted", async () => {
    await stopHost(cluster.lab, "w-1");
    await startHost(cluster.lab, "w-1");
    await dropUnusedFamily("w-1");
    await expectService(cluster, 6, 90);
  });

  it("changes nothing on a second up", async () => {
    expect((await cluster.up()).changes).toEqual([]);
  });

  it("restores the hosts' network state at down", async () => {
    await cluster.json(["down", "lab", "--yes"]);
    expect(await listAllTraces()).toEqual(before);
  });
});
