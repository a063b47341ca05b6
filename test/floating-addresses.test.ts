/** Whole runs with floating addresses, against an in-memory cluster. */
import { expect, it, vi } from "vitest";
import { FLOATING } from "../src/protocol/floating-addresses.ts";
import { MemoryCluster, useMemoryHosts } from "./memory/cluster.ts";

useMemoryHosts();

const VIRTUAL_IP = "198.51.100.10";
const POOL = { addresses: ["198.51.100.200-198.51.100.203"] };
const createCluster = () =>
  MemoryCluster.create(3, 1, { kubernetes: { version: "1.36", virtualIp: VIRTUAL_IP }, loadBalancer: POOL });

function changeMachine(cluster: MemoryCluster, name: string, change: (machine) => unknown) {
  const host = cluster.getHost(name);
  const observe = host.observe.bind(host);
  vi.spyOn(host, "observe").mockImplementation(() => {
    const state = observe();
    change(state.machine);
    return state;
  });
}

it("moves a node's addresses before its drain", async () => {
  const cluster = await createCluster();
  cluster.file.kubernetes.version = "1.37";
  await cluster.up();
  const steps = cluster.writes
    .map(({ operation }) => operation)
    .filter((name) => ["releaseAddresses", "drain"].includes(name));
  expect(steps).toEqual(cluster.file.nodes.flatMap(() => ["releaseAddresses", "drain"]));
});

it("changes the pool without a restart", async () => {
  const cluster = await createCluster();
  cluster.file.loadBalancer = { addresses: [...POOL.addresses, "198.51.100.240/28"] };
  expect((await cluster.up()).disruptive).toBe(false);
  expect(cluster.api.read(`configmaps/kube-system/${FLOATING.name}`).data.excluded).toBe("198.51.100.255");
});

it("refuses an address that another program holds on a node", async () => {
  const cluster = await createCluster();
  changeMachine(cluster, "cp-1", ({ links }) => links[0].addresses.unshift(`${VIRTUAL_IP}/32`));
  // Since the agent does not report its own, this one is another program's.
  await expect(cluster.up()).rejects.toThrow(`kubernetes.virtualIp: cp-1: ${VIRTUAL_IP} is in use on eth0`);
});

it.each([
  [
    "off the link",
    { addresses: ["203.0.113.0/28"] },
    {},
    "203.0.113.0/28 is not on the link of eth0, which has 198.51.100.0/24",
  ],
  ["the broadcast address", { addresses: ["198.51.100.255"] }, {}, "is the network or broadcast address of eth0"],
  ["on EC2", POOL, { isEc2: true }, "w-1: the host is an EC2 instance"],
  [
    "another keepalived's router ID",
    POOL,
    { unmanagedRouterIds: [159] },
    "w-1: 198.51.100.202 needs the VRRP router ID 159",
  ],
  [
    "in use",
    { addresses: ["198.51.100.0/29"] },
    {},
    "another machine on the link of cp-1 has 198.51.100.1 (02:00:00:00:00:01)",
  ],
])("refuses an address that is %s, and changes nothing", async (_, loadBalancer, machineFields, message) => {
  const cluster = await MemoryCluster.create(1, 1);
  changeMachine(cluster, "w-1", (machine) => Object.assign(machine, machineFields));
  cluster.file.loadBalancer = loadBalancer;
  await expect(cluster.up()).rejects.toThrow(message);
  expect(cluster.writes.filter(({ operation }) => !["installPackages", "takeSnapshot"].includes(operation))).toEqual(
    [],
  );
});

it("takes consent to remove the pool", async () => {
  const cluster = await createCluster();
  cluster.file.loadBalancer = undefined;
  const target = `every Service's address in ${POOL.addresses[0]}`;
  expect((await cluster.plan()).changes).toContainEqual(expect.objectContaining({ target, impact: "delete" }));
});
