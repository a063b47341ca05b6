import { beforeAll, expect, it } from "vitest";
import { listTraces, testPodsAndServices, useMesh } from "./mesh/cluster.ts";
import { useHosts } from "./support/cluster.ts";

const OLD_FLANNEL = JSON.stringify({ cniVersion: "0.3.1", name: "cbr0", plugins: [{ type: "flannel" }] });
const cluster = useHosts({ controlPlanes: 1, workers: 1, extraHosts: ["outsider"] });
const listAllTraces = () => Promise.all(["cp-1", "w-1"].map((host) => listTraces(cluster, host)));
let before: string[];
let changes: { node: string; target: string }[];

beforeAll(async () => {
  // A worker that was in another cluster, and whose networkd would manage every link that is not excluded.
  await cluster.sh(
    "w-1",
    `mkdir -p /etc/cni/net.d; cd /etc/cni/net.d; echo '${OLD_FLANNEL}' | tee 10-flannel.conflist >87-podman.conflist
    printf '[Match]\\nName=!eth0 lo\\n[Network]\\nLinkLocalAddressing=no\\n' >/etc/systemd/network/50-greedy.network
    systemctl start systemd-networkd`,
  );
  before = await listAllTraces();
  cluster.edit((file) => {
    useMesh(file, "wireguard", [4, 6]);
    file.nodes[1].index = 7;
  });
  ({ changes } = await cluster.up());
  await cluster.connect();
});

testPodsAndServices(cluster, [4, 6]);

it("assigns a node the subnets of its index", async () => {
  expect(await cluster.kube.get("/api/v1/nodes/w-1")).toMatchObject({
    spec: { podCIDRs: ["10.244.7.0/24", "fd00:244:0:7::/64"] },
  });
});

it("disables the CNI file that would take precedence, and reports it", async () => {
  expect(changes).toContainEqual(
    expect.objectContaining({ node: "w-1", target: "disable /etc/cni/net.d/10-flannel.conflist" }),
  );
  expect((await cluster.sh("w-1", "ls /etc/cni/net.d")).split("\n")).toEqual([
    "10-flannel.conflist.hawser-disabled",
    "10-hawser.conflist",
    "87-podman.conflist",
  ]);
});

it("keeps systemd-networkd off its links, though not off another", async () => {
  await cluster.sh("w-1", "ip link add other type bridge");
  const listLinkStates = () => cluster.sh("w-1", "networkctl list --no-legend | awk '{ print $2, $5 }'");
  await expect.poll(listLinkStates, { timeout: 10_000 }).toMatch(/^other configur/m);
  const meshLinks = (await listLinkStates()).split("\n").filter((line) => /^(hawser|veth)/.test(line));
  await cluster.sh("w-1", "ip link delete other");
  expect(meshLinks).toEqual(expect.arrayContaining(["hawser0 unmanaged", "hawser.wg unmanaged"]));
  expect(meshLinks.filter((line) => !line.endsWith(" unmanaged"))).toEqual([]);
});

it("changes nothing on a second up", async () => {
  expect((await cluster.up()).changes).toEqual([]);
});

it("restores the hosts' network state at down", async () => {
  await cluster.json(["down", "lab", "--yes"]);
  expect(await listAllTraces()).toEqual(before);
});
