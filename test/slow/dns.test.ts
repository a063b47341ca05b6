import { once } from "node:events";
import { join } from "node:path";
import type { V1ConfigMap } from "@kubernetes/client-node";
import { beforeAll, expect, it } from "vitest";
import { execInGateway } from "../../src/lab/index.ts";
import { useHosts } from "../lab/support/cluster.ts";
import { readStatus } from "../lab/support/health-faults.ts";
import { expectNoFindings, expectOnlyFinding, runCheck } from "../lab/support/network-faults.ts";

// Two nodes, so that each runs one of the two DNS pods.
const cluster = useHosts({ controlPlanes: 1, workers: 1 });
const COREFILE_PATH = "/api/v1/namespaces/kube-system/configmaps/coredns";

beforeAll(async () => {
  const script = join(import.meta.dirname, "../lab/support/resolver.mjs");
  const resolver = execInGateway(cluster.lab, [process.execPath, script, cluster.lab.gateway.ipv4], { reject: false });
  await once(resolver.stdout, "data");
  cluster.edit((file) => {
    file.ingress = { controller: "none" };
  });
  await cluster.up();
  await cluster.connect();
});

async function withResolvConfLines<T>(lines: string[], use: () => Promise<T>) {
  await cluster.sh("w-1", `cp /etc/resolv.conf /root; echo '${lines.join("\n")}' >>/etc/resolv.conf`);
  return use().finally(() => cluster.sh("w-1", "cat /root/resolv.conf >/etc/resolv.conf"));
}

async function checkWithHostsEntry(entry: string) {
  const { data } = (await cluster.kube.get<V1ConfigMap>(COREFILE_PATH)) ?? {};
  const setCorefile = async (text = "") => {
    await cluster.kube.patch(COREFILE_PATH, { data: { Corefile: text } });
    await cluster.kubectl(["-n", "kube-system", "delete", "pods", "-l", "k8s-app=kube-dns", "--grace-period=1"]);
    await cluster.kubectl(["-n", "kube-system", "rollout", "status", "deployment/coredns", "--timeout=60s"]);
  };
  await setCorefile(data?.Corefile?.replace("    loop", `    hosts {\n${entry}\nfallthrough\n}\n    loop`));
  return runCheck(cluster).finally(() => cluster.kube.patch(COREFILE_PATH, { data }));
}

it("compares outside names with the hosts' responses, and notes a fourth name server", async () => {
  const servers = [1, 2, 3].map(() => `nameserver ${cluster.lab.gateway.ipv4}`);
  const [report, status] = await withResolvConfLines(servers, () =>
    Promise.all([expectNoFindings(cluster), readStatus(cluster)]),
  );
  const external = report.results.filter(({ kind, expected }) => kind === "dns-external" && expected);
  expect(external).toMatchObject(Array(6).fill({ status: "passed", expected: ["203.0.113.4"] }));
  expect(report.notes).toEqual([expect.stringMatching(/^w-1: \/etc\/resolv.conf lists 4 name servers/)]);
  expect(status).toMatchObject({ ok: true, notes: report.notes });
});

it("names the rule that drops the DNS pods' queries to their upstream server", async () => {
  const rule = "FORWARD -o eth0 -p udp -m udp --dport 53 -j DROP";
  await cluster.sh("w-1", `iptables -A ${rule}`);
  const report = await runCheck(cluster).finally(() => cluster.sh("w-1", `iptables -D ${rule}`));
  expectOnlyFinding(report, "dns", ["w-1"]);
  expect(report.findings[0]?.message).toMatch(/^w-1: pods do not resolve outside names as their hosts do/);
  expect(report.findings[0]?.fix).toContain(`Delete \`iptables -A ${rule}\` on w-1`);
});

it("names a search domain with a wildcard record", async () => {
  const report = await withResolvConfLines(["search plain.test wild.test"], () => runCheck(cluster));
  expectOnlyFinding(report, "dns", ["w-1"]);
  expect(report.findings[0]?.message).toBe(
    "w-1: the search domain wild.test has a wildcard record, so pods resolve outside names to 203.0.113.99",
  );
});

it.each([
  ["a.root-servers.net", "a.root-servers.net. returned 203.0.113.7, expected 203.0.113.4"],
  ["kubernetes.default.svc.cluster.local", "kubernetes.default returned 203.0.113.7, expected 10.96.0.1"],
])("names a wrong address for %s", async (name, detail) => {
  const report = await checkWithHostsEntry(`203.0.113.7 ${name}`);
  expectOnlyFinding(report, "dns", ["cp-1", "w-1"]);
  expect(report.findings[0]?.message).toContain(detail);
});
