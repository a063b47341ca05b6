/**
 * One network plugin, from `up` to `down`, under `profile: cis` and the default firewall. docs/lab.md lists the
 * environment variables. Without any, this runs `mesh` on the lab's own bundle.
 */
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { parse } from "yaml";
import { parseSpec } from "../../src/blueprint/validate.ts";
import { formatReport } from "../../src/diagnostics/index.ts";
import { BUSYBOX_IMAGE } from "../../src/lab/index.ts";
import { makeBundle } from "../../src/operations/make-bundle.ts";
import { useGuestHosts } from "../kernel/support/guest-cluster.ts";
import { testIngress } from "../lab/suites/ingress.ts";
import { useHosts, waitUntil } from "../lab/support/cluster.ts";
import { diffFootprints, recordFootprint } from "../lab/support/footprint.ts";
import { measurePodNetwork } from "../lab/support/measure-network.ts";
import {
  buildDropRule,
  expectOnlyFinding,
  NETWORK_FAULTS,
  REMOVE_RULES,
  runCheck,
} from "../lab/support/network-faults.ts";
import { computeFingerprints, waitForAllReady } from "../lab/support/observe.ts";
import { fetchFrom, startWebPod, WEB_PORT } from "../lab/support/pods.ts";
import { buildWebhookObjects, WEBHOOK_LABELS, WEBHOOK_MESSAGE } from "../lab/support/webhook.ts";

const { PLUGIN = "mesh", BACKEND = "vxlan", BUNDLE, CONTROL_PLANES = "3", KUBE_PROXY, SETTINGS = "{}" } = process.env;
const [PORT, VNI, BGP_PORT] = [4790, 4242, 179];
const NAMESPACE = "network";

// Cilium puts identities in the VNI, and has one port for WireGuard.
const hasVni = BACKEND === "vxlan" && PLUGIN !== "cilium";
const hasPort = ["vxlan", "geneve", ...(PLUGIN === "cilium" ? [] : ["wireguard"])].includes(BACKEND);
const network = {
  plugin: PLUGIN,
  backend: BACKEND,
  ...(hasPort && { port: PORT }),
  ...(hasVni && { vni: VNI }),
  ...(KUBE_PROXY && { kubeProxy: KUBE_PROXY }),
  [PLUGIN]: parse(SETTINGS),
};
// Without its policy pod, flannel runs on a kernel that lacks nft_queue. `cis` refuses that.
const isCis = network[PLUGIN].networkPolicy !== false;
const hostPolicy = { mesh: "mesh", flannel: "flannel", canal: "flannel" }[PLUGIN]?.concat("-host-networking");

const bundle = BUNDLE && resolve(BUNDLE);
beforeAll(async () => {
  if (!bundle || existsSync(bundle)) return;
  const nodes = [{ name: "cp-1", address: "192.0.2.1", roles: ["control-plane", "worker"] }];
  await makeBundle(parseSpec(JSON.stringify({ name: "lab", nodes, network })), bundle);
});
// Cilium attaches to cgroups and sets kernel-wide sysctls, so it shares this machine's kernel only on request.
const { KERNEL = PLUGIN === "cilium" ? "own" : "shared" } = process.env;
const cluster = (KERNEL === "shared" ? useHosts : useGuestHosts)({
  controlPlanes: Number(CONTROL_PLANES),
  workers: 1,
  extraHosts: ["outsider"],
  ...(bundle && { source: "bundle", bundle }),
});
const footprints: Record<string, string[]> = {};
let server = "";

async function expectServiceByName() {
  const fetchServer = () => fetchFrom(cluster, NAMESPACE, "client", `http://server.${NAMESPACE}.svc.cluster.local`);
  expect(await waitUntil("the Service to respond", fetchServer, 180)).toBe("server");
}

const ACCESS_MODES = { SSH: {}, "--host-access": { ssh: false, args: ["--host-access"] } };

beforeAll(async () => {
  for (const name of ["cp-1", "w-1"]) footprints[name] = await recordFootprint(cluster, name);
  cluster.edit((file) => Object.assign(file, { profile: isCis ? "cis" : "default", network }));
  await cluster.up();
  await cluster.connect();
  await cluster.importImage(BUSYBOX_IMAGE);
  [server] = await Promise.all([
    startWebPod(cluster, NAMESPACE, "server", "w-1"),
    startWebPod(cluster, NAMESPACE, "client", "cp-1"),
  ]);
}, 1_800_000);

describe(`${PLUGIN} on ${BACKEND}`, () => {
  it("lets a pod fetch from a pod on another node, by Service name", expectServiceByName);

  it("changes nothing in a second up", async () => {
    const before = await computeFingerprints(cluster, cluster.listNodes());
    expect((await cluster.up()).changes).toEqual([]);
    expect(await computeFingerprints(cluster, cluster.listNodes())).toEqual(before);
  });

  it.each(Object.entries(ACCESS_MODES))("passes check with %s", async (_, options) => {
    const report = await runCheck(cluster, options);
    expect(report.findings, formatReport(report)).toEqual([]);
    expect(report.results.filter(({ status }) => status === "passed").map(({ kind }) => kind)).toEqual(
      expect.arrayContaining(["flow", "mtu", "pod", "large", "service", "dns", ...(isCis ? ["deny"] : [])]),
    );
  });

  it("sends pod traffic as the backend, port and VNI say", async () => {
    const tunnelFilter = `udp dst port ${PORT}${hasVni ? ` and udp[12:4] >> 8 = ${VNI}` : ""}`;
    const otherFilters = { ipip: "ip proto 4", wireguard: "udp dst port 51871" };
    const filter = hasPort ? tunnelFilter : (otherFilters[BACKEND] ?? `tcp and src host ${server}`);
    // Only the transfer makes large packets.
    const script = `link=$(ip route show default | grep -o 'dev [^ ]*' | cut -c5-)
      timeout 30 tcpdump -nqc 20 -Q out -i $link 'greater 1000 and ${filter}' 2>/dev/null || true`;
    let capture: string | undefined;
    void cluster.sh("w-1", script).then((output) => {
      capture = output;
    });
    while (capture === undefined) await fetchFrom(cluster, NAMESPACE, "client", `http://${server}:${WEB_PORT}/large`);
    expect(capture.split("\n").length).toBeGreaterThanOrEqual(20);
  });

  const blockedPort = hasPort ? `udp ${PORT}` : { bgp: `tcp ${BGP_PORT}`, ipip: `tcp ${BGP_PORT}` }[BACKEND];
  const faults = [
    ...(blockedPort
      ? [{ cause: "port-blocked", text: blockedPort.toUpperCase(), ...createPortFault(blockedPort) }]
      : []),
    { ...NETWORK_FAULTS["a narrow path"], text: "the path carries 1400" },
  ];
  it.each(faults)("has check name $cause, with SSH and with --host-access", async (fault) => {
    await fault.apply(cluster);
    try {
      for (const options of Object.values(ACCESS_MODES)) {
        const report = await runCheck(cluster, options);
        // Between two nodes, either end may be at fault.
        expectOnlyFinding(report, fault.cause, CONTROL_PLANES === "1" ? ["cp-1", "w-1"] : ["w-1"]);
        expect(report.findings[0]?.message).toContain(fault.text);
      }
    } finally {
      await fault.repair(cluster);
    }
  });

  it("lets every API server reach a webhook on the worker", async () => {
    const objects = await buildWebhookObjects(cluster, "w-1");
    const metadata = { name: "denied", labels: WEBHOOK_LABELS };
    const input = JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata });
    for (const object of objects) await cluster.kube.apply(object);
    try {
      for (const host of cluster.listNodes().filter((name) => name !== "w-1")) {
        const args = ["create", "--dry-run=server", "-f", "-", `--server=https://${cluster.address(host)}:6443`];
        await waitUntil(`${host} to call the webhook`, () =>
          expect(cluster.kubectl(args, { host, input })).rejects.toThrow(WEBHOOK_MESSAGE),
        );
      }
    } finally {
      await Promise.all(objects.map((object) => cluster.kube.delete(object)));
    }
  });

  it.runIf(isCis)("has a host-networking policy only where hosts send from known addresses", async () => {
    const names = await cluster.kubectl([
      "get",
      "networkpolicies",
      "--no-headers",
      "-o",
      "custom-columns=:metadata.name",
    ]);
    expect(names.split("\n")).toEqual(
      [hostPolicy, "hawser-ingress-backends", "hawser-isolation"].filter(Boolean).sort(),
    );
  });

  it.runIf(isCis && PLUGIN === "flannel")("keeps a pod isolated after the policy pod crashes", async () => {
    const isolated = await startWebPod(cluster, "default", "isolated", "w-1");
    const fetchPod = (address: string) => fetchFrom(cluster, NAMESPACE, "client", `http://${address}:${WEB_PORT}`);
    await waitUntil("the policy", () => expect(fetchPod(isolated)).rejects.toThrow());
    // Without the kubelet, nothing restarts it.
    await cluster.sh("w-1", "systemctl stop kubelet; pkill -KILL -x netpol");
    try {
      await expect(fetchPod(isolated)).rejects.toThrow();
      expect(await fetchPod(server)).toBe("server");
    } finally {
      await cluster.sh("w-1", "systemctl start kubelet");
    }
    await waitForAllReady(cluster);
  });

  if (isCis) testIngress(cluster, { isMesh: false, hasRelay: hostPolicy !== undefined });

  it("carries a stream, round trips and new connections, and prints their rates", async () => {
    const figures = await measurePodNetwork(cluster);
    console.log(JSON.stringify({ plugin: PLUGIN, backend: BACKEND, ...figures }));
    expect(Math.min(...Object.values(figures))).toBeGreaterThan(0);
  });

  it("serves again after the worker loses power", async () => {
    await cluster.cyclePower("w-1");
    await expectServiceByName();
    await waitForAllReady(cluster);
    await waitUntil("check to pass", async () => expect((await runCheck(cluster)).findings).toEqual([]), 120);
    expect((await cluster.json(["plan"])).changes).toEqual([]);
  });

  it("leaves nothing after down", async () => {
    await cluster.json(["down", "lab", "--yes"]);
    // `down` saves a last backup there.
    const isLeftover = (line: string) => !line.startsWith("+ /var/backups/hawser");
    for (const [name, before] of Object.entries(footprints))
      expect.soft(diffFootprints(before, await recordFootprint(cluster, name)).filter(isLeftover), name).toEqual([]);
  });
});

function createPortFault(protocolAndPort: string) {
  return {
    apply: () => cluster.sh("w-1", buildDropRule("input", `${protocolAndPort.replace(" ", " dport ")} drop`)),
    repair: () => cluster.sh("w-1", REMOVE_RULES),
  };
}
