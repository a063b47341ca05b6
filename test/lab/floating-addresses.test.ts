/** A cluster of its own: with a virtual IP, the other suites' API connections would be reset whenever it moves. */
import { beforeAll, expect, it } from "vitest";
import { BUSYBOX_IMAGE, importImage } from "../../src/lab/index.ts";
import { testFloatingAddresses, useFloatingAddresses } from "./suites/floating-addresses.ts";
import { useCluster } from "./support/cluster.ts";

const cluster = useCluster({ controlPlanes: 3, workers: 1, extraHosts: ["outsider"] }, (file, lab) => {
  file.profile = "cis";
  file.network = { kubeProxy: "nftables" };
  file.firewall = { mode: "strict" };
  useFloatingAddresses(file, lab);
});
beforeAll(() => importImage(cluster.lab, BUSYBOX_IMAGE, ["w-1"]));

it("refuses an address that another machine has", async () => {
  const address = cluster.address("outsider");
  const file = cluster.edit((file) => file.loadBalancer.addresses.push(address), "used.yaml");
  const { stderr, exitCode } = await cluster.hawser(["up", "--yes"], { file });
  expect(stderr).toContain(`loadBalancer.addresses[1]: another machine on the link of cp-1 has ${address} (`);
  expect(exitCode).toBe(1);
  expect((await cluster.json(["plan"])).changes).toEqual([]);
});

testFloatingAddresses(cluster);
