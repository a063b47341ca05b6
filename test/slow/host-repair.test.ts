/** Hosts whose logins set a proxy, and whose packet filters other tools flush. */
import { beforeAll, describe, expect, it } from "vitest";
import { BUSYBOX_IMAGE, importImage } from "../../src/lab/index.ts";
import { useHosts, waitUntil } from "../lab/support/cluster.ts";
import { fetchFrom, startWebPod, WEB_PORT } from "../lab/support/pods.ts";

const HOST_PORT = 8088;
const cluster = useHosts({ workers: 1 });
const listProxyVariables = () => cluster.sh("cp-1", "grep -rhi 'name: .*_proxy' /etc/kubernetes/manifests || true");

beforeAll(async () => {
  const variables = "http_proxy=http://127.0.0.1:9\\nhttps_proxy=http://127.0.0.1:9\\nNODE_OPTIONS=--no-such-flag\\n";
  for (const host of ["cp-1", "w-1"]) await cluster.sh(host, `printf '${variables}' >>/etc/environment`);
  cluster.edit((file) => Object.assign(file, { ingress: { controller: "none" } }));
  await cluster.up();
  await cluster.connect();
  await importImage(cluster.lab, BUSYBOX_IMAGE);
  await startWebPod(cluster, "default", "server", "w-1", { ports: [{ containerPort: WEB_PORT, hostPort: HOST_PORT }] });
});

describe("a proxy in the login's environment", () => {
  it("reaches no static pod", async () => {
    expect(await listProxyVariables()).toBe("");
  });

  it("is removed from manifests that inherited it, unless the file sets it", async () => {
    const edit = "s|^\\( *\\)image:|\\1env: [{ name: https_proxy, value: inherited }]\\n&|";
    await cluster.sh(
      "cp-1",
      `sed -i '${edit}' /etc/kubernetes/manifests/kube-sched* /var/lib/hawser/manifests/kube-sched*`,
    );
    expect(await listProxyVariables()).toContain("https_proxy");
    await cluster.up();
    expect(await listProxyVariables()).toBe("");

    cluster.edit(({ overrides }) => {
      const scheduler = { extraEnvs: [{ name: "no_proxy", value: "*" }] };
      overrides.kubeadm = { ...overrides.kubeadm, clusterConfiguration: { scheduler } };
    });
    await cluster.up();
    expect(await listProxyVariables()).toContain("no_proxy");
    expect((await cluster.json(["plan"])).changes).toEqual([]);
  });
});

describe.each([
  ["nftables", "nft flush ruleset"],
  ["iptables", "iptables -t nat -F"],
])("with kube-proxy's %s mode", (kubeProxy, command) => {
  it(`hostPorts and Services return after ${command}`, async () => {
    cluster.edit((file) => Object.assign(file, { network: { kubeProxy } }));
    await cluster.up();
    const fetchHostPort = () => cluster.sh("cp-1", `curl -sm2 http://${cluster.address("w-1")}:${HOST_PORT}`);
    const fetchService = () => fetchFrom(cluster, "default", "server", "http://server.default.svc.cluster.local");
    const expectBoth = async () => {
      for (const fetch of [fetchHostPort, fetchService]) expect(await waitUntil(fetch.name, fetch, 45)).toBe("server");
    };
    await expectBoth();
    await waitUntil("the agent to see the rules", () => cluster.sh("w-1", "test -s /run/hawser/service-rules"));
    await cluster.sh("w-1", command);
    await expectBoth();
  });
});
