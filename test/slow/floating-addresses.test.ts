import type { V1Service } from "@kubernetes/client-node";
import { beforeAll, describe, expect, it } from "vitest";
import { formatDefaultInstance } from "../../bench/baseline/keepalived.ts";
import { BUSYBOX_IMAGE, execInGateway, execOnHost, importImage, packagesBundle } from "../../src/lab/index.ts";
import { BRIDGE } from "../../src/lab/network.ts";
import { FLOATING } from "../../src/protocol/floating-addresses.ts";
import { PATHS } from "../../src/protocol/paths.ts";
import { type Family, joinHostPort } from "../../src/util/address.ts";
import { useCluster, waitUntil } from "../lab/support/cluster.ts";
import {
  buildLoadBalancerService,
  fetchFromOutside,
  getLinkAddress,
  listHolders,
  listServiceAddresses,
  moveAddresses,
  waitForHolder,
} from "../lab/support/floating-addresses.ts";
import { startService } from "../lab/support/service-load.ts";

const [OLD, NEW] = ["1.33.4", "1.34.3"];
const HOSTS = ["cp-1", "cp-2", "cp-3"];
const UNMANAGED_INDEX = 9;
const SERVICES_PATH = "/api/v1/namespaces/default/services";

const cluster = useCluster({ controlPlanes: 3, workers: 0, kubernetes: OLD, extraHosts: ["outsider"] }, (file, lab) => {
  for (const node of file.nodes) node.roles = ["control-plane", "worker"];
  file.network = { podCidrs: ["10.244.0.0/16", "fd00:244::/56"], serviceCidrs: ["10.96.0.0/16", "fd00:96::/112"] };
  file.ingress = { controller: "none" };
  file.kubernetes.virtualIp = getLinkAddress(lab, 10);
  file.loadBalancer = {
    addresses: [`${getLinkAddress(lab, 220)}-${getLinkAddress(lab, 222)}`, `${getLinkAddress(lab, 220, 6)}/124`],
  };
});

const getAddress = (index: number, family?: Family) => getLinkAddress(cluster.lab, index, family);
const readService = (name: string) => cluster.kube.get<V1Service>(`${SERVICES_PATH}/${name}`);
const expectAddresses = (name: string, addresses: string[]) =>
  waitUntil(
    `the addresses of ${name}`,
    async () => expect(listServiceAddresses(await readService(name))).toEqual(addresses),
    20,
  );
const expectServed = (address: string, timeoutSeconds = 15) =>
  waitUntil(
    address,
    async () => expect(await fetchFromOutside(cluster.lab, address, 80)).toMatch(/^web-/),
    timeoutSeconds,
  );
const applyService = (...args: Parameters<typeof buildLoadBalancerService>) =>
  cluster.kube.apply(buildLoadBalancerService(...args));
const runOnAllHosts = (script: string, hosts = HOSTS) => Promise.all(hosts.map((host) => cluster.sh(host, script)));
const readUnmanagedState = () =>
  runOnAllHosts(
    "systemctl show --property InvocationID,ActiveState keepalived; journalctl -u keepalived | grep -c STATE",
  );

let unmanagedState: string[];

beforeAll(async () => {
  await importImage(cluster.lab, BUSYBOX_IMAGE);
  for (const [index, host] of HOSTS.entries()) {
    const input = formatDefaultInstance(getAddress(UNMANAGED_INDEX), 100 + 50 * index);
    await execOnHost(
      cluster.lab,
      host,
      ["sh", "-ec", "cat >/etc/keepalived/keepalived.conf; systemctl start keepalived"],
      { input },
    );
  }
  await startService(cluster);
  await waitForHolder(cluster.lab, HOSTS, getAddress(UNMANAGED_INDEX));
  unmanagedState = await readUnmanagedState();
});

describe("the allocator", () => {
  it("gives a dual-stack Service an address of each family, and both are served", async () => {
    await applyService("dual", { ipFamilyPolicy: "RequireDualStack" });
    await expectAddresses("dual", [getAddress(220), getAddress(220, 6)]);
    await Promise.all([expectServed(getAddress(220)), expectServed(getAddress(220, 6))]);
  });

  it("grants a request, and ignores another class", async () => {
    await applyService("other", { loadBalancerClass: "example.org/other" });
    await applyService(
      "local",
      { externalTrafficPolicy: "Local", loadBalancerClass: FLOATING.class },
      { [FLOATING.annotation]: getAddress(222) },
    );
    await expectAddresses("local", [getAddress(222)]);
    await expectServed(getAddress(222));
    expect((await readService("other"))?.status).toEqual({ loadBalancer: {} });
  });

  it("gives the last address to one of several Services, and reports the others", async () => {
    const names = ["a", "b", "c"];
    await Promise.all(names.map((name) => applyService(name)));
    const services = await waitUntil("a decision for each", async () => {
      const services = await Promise.all(names.map(readService));
      expect(services.filter((service) => service?.status?.conditions?.length)).toHaveLength(2);
      return services;
    });
    expect(services.flatMap(listServiceAddresses)).toEqual([getAddress(221)]);
    const { stdout } = await cluster.hawser(["status", "--json"]);
    expect(stdout).toContain("lacks an address: no IPv4 address of loadBalancer.addresses is free");
    for (const name of names) await cluster.kube.remove(`${SERVICES_PATH}/${name}`);
    await waitUntil("its release", async () =>
      expect(await listHolders(cluster.lab, HOSTS, getAddress(221))).toEqual([]),
    );
  });

  it("may write no address outside the pool, no metadata, and no other class", async () => {
    // Not kubectl, which first reads the subresource. The agent may not.
    const patchAsAgent = (name: string, patch: object) =>
      cluster.sh(
        "cp-1",
        `curl -sSk -X PATCH -H "Authorization: Bearer $(cat ${PATHS.token})" -H 'Content-Type: application/merge-patch+json' \\
          -d '${JSON.stringify(patch)}' 'https://127.0.0.1:6443${SERVICES_PATH}/${name}/status?dryRun=All'`,
      );
    const buildPatch = (ip: string) => ({ status: { loadBalancer: { ingress: [{ ip }] } } });
    expect(listServiceAddresses(JSON.parse(await patchAsAgent("local", buildPatch(getAddress(221)))))).toEqual([
      getAddress(221),
    ]);
    for (const [name, patch] of [
      ["local", buildPatch(getAddress(219))],
      ["local", { metadata: { labels: { added: "true" } } }],
      ["other", buildPatch(getAddress(221))],
    ] as const)
      expect(await patchAsAgent(name, patch)).toContain("an agent may only give addresses");
  });
});

describe("a holder", () => {
  it("admits only loadBalancerSourceRanges", async () => {
    await applyService("restricted", { loadBalancerSourceRanges: [`${cluster.lab.machine.ipv4}/32`] });
    await expectAddresses("restricted", [getAddress(221)]);
    await waitUntil(
      "the allowed client",
      () => fetch(`http://${getAddress(221)}`, { signal: AbortSignal.timeout(1000) }),
      15,
    );
    await expect(fetchFromOutside(cluster.lab, getAddress(221), 80)).rejects.toThrow("timed out");
    await cluster.kube.remove(`${SERVICES_PATH}/restricted`);
  });

  it("never uses a floating address as a source", async () => {
    for (const family of [4, 6] as const) {
      const holder = await waitForHolder(cluster.lab, HOSTS, getAddress(220, family));
      const own = cluster.lab.hosts.find(({ name }) => name === holder)?.[`ipv${family}`];
      expect(await cluster.sh(holder, `ip route get ${getAddress(230, family)}`)).toContain(` src ${own} `);
    }
  });

  it("loses its addresses when keepalived is killed", async () => {
    const holder = await waitForHolder(cluster.lab, HOSTS, getAddress(220));
    // The second in which systemd waits to restart it.
    const script = `systemctl kill --signal KILL ${FLOATING.unit}; sleep 0.7; ip -oneline address show dev eth0`;
    expect(await cluster.sh(holder, script)).not.toContain(` ${getAddress(220)}/`);
    await expectServed(getAddress(220));
    await waitForHolder(cluster.lab, HOSTS, getAddress(220));
  });

  it("hands its addresses over when it is cordoned", async () => {
    const holder = await waitForHolder(cluster.lab, HOSTS, getAddress(220));
    await cluster.kubectl(["cordon", holder]);
    await waitForHolder(
      cluster.lab,
      HOSTS.filter((host) => host !== holder),
      getAddress(220),
    ).finally(() => cluster.kubectl(["uncordon", holder]));
  });
});

it("leaves the distribution's keepalived undisturbed", async () => {
  expect(await readUnmanagedState()).toEqual(unmanagedState);
});

it("fails over while the API is down, also after the agents have restarted", async () => {
  const addresses = [getAddress(220), getAddress(220, 6)];
  const setPort = (...args: string[]) => execInGateway(cluster.lab, ["ip", "link", "set", "dev", "cp-1", ...args]);
  await moveAddresses(cluster.lab, HOSTS, "cp-1", addresses);
  const rules =
    "table inet fault { chain input { type filter hook input priority -300; tcp dport 6443 reject with tcp reset; }; }";
  await runOnAllHosts(`nft '${rules}'; systemctl restart hawser-agent`);
  try {
    await waitUntil(
      "the virtual IP to go",
      async () => expect(await listHolders(cluster.lab, HOSTS, getAddress(10))).toEqual([]),
      20,
    );
    for (const address of addresses) expect(await listHolders(cluster.lab, HOSTS, address)).toEqual(["cp-1"]);
    await setPort("nomaster");
    await Promise.all(addresses.map((address) => expectServed(address)));
  } finally {
    await setPort("master", BRIDGE);
    await runOnAllHosts("nft delete table inet fault");
  }
  await waitUntil("a healthy status", async () => expect((await cluster.json(["status"])).problems).toEqual([]));
});

it("fails no request through any address during a rolling upgrade", { timeout: 900_000 }, async () => {
  const bundle = await packagesBundle(NEW);
  cluster.edit((file) => {
    file.kubernetes.version = NEW;
    file.artifacts.bundle = bundle;
  });
  const urls = [
    `https://${getAddress(10)}:6443/version`,
    ...[getAddress(220), getAddress(220, 6), getAddress(222)].map((address) => `http://${joinHostPort(address, 80)}/`),
  ];
  const script = `for url; do until [ -e /tmp/stop ]; do
    curl -gkfsSm 10 -o /dev/null "$url" 2>&1 && echo ok || echo "$url at $(date +%T)"; sleep 0.2; done & done; wait`;
  const requests = execOnHost(cluster.lab, "outsider", ["sh", "-c", script, "sh", ...urls]);
  await cluster.up().finally(() => cluster.sh("outsider", "touch /tmp/stop"));
  const lines = (await requests).stdout.split("\n");
  console.log(`${lines.length} requests`);
  expect(new Set(lines)).toEqual(new Set(["ok"]));
  await cluster.connect();
});

it("removes the Services' addresses with the pool, and the virtual IP at `down`", async () => {
  const listTraces = () =>
    runOnAllHosts(
      `ip -oneline address show dev eth0 | grep -oE '[^ ]+/(32|128)' | grep -v '^${getAddress(UNMANAGED_INDEX)}/' || true`,
    );
  cluster.edit((file) => Object.assign(file, { loadBalancer: undefined }));
  await cluster.up();
  await cluster.connect();
  expect(listServiceAddresses(await readService("dual"))).toEqual([]);
  expect((await listTraces()).join("")).toBe(`${getAddress(10)}/32`);

  await cluster.json(["down", "lab", "--yes", "--no-snapshot"]);
  expect((await listTraces()).join("")).toBe("");
  const script =
    "nft list tables; systemctl list-units --all --no-legend 'hawser*'; find /run -maxdepth 1 -name 'hawser-*'";
  expect((await runOnAllHosts(script)).join("")).toBe("");
  await waitForHolder(cluster.lab, HOSTS, getAddress(UNMANAGED_INDEX));
});
