import { execa } from "execa";
import { expect } from "vitest";
import type { Finding, Report } from "../../../src/diagnostics/index.ts";
import { startHost, stopHost } from "../../../src/lab/index.ts";
import { CLI, type TestCluster, waitUntil } from "./cluster.ts";
import { waitForAllReady } from "./observe.ts";

/** A real fault, with the one finding that it must produce. Most affect w-1. */
export interface NetworkFault {
  cause: string;
  nodes?: (cluster: TestCluster) => Promise<string[]>;
  message: RegExp;
  /** The cause that can be diagnosed with a kubeconfig alone, where that was tried. */
  withoutSsh?: string;
  apply(cluster: TestCluster): Promise<unknown>;
  repair(cluster: TestCluster): Promise<unknown>;
}

const NODE = "/opt/hawser/runtime/bin/node";
const runOnWorker = (script: string) => (cluster: TestCluster) => cluster.sh("w-1", script);

export function buildDropRule(hook: string, rule: string) {
  return `echo 'table inet broken { chain ${hook} { type filter hook ${hook} priority 0; ${rule}; }; }' | nft -f -`;
}
export const REMOVE_RULES = "nft delete table inet broken";
const createDropFault = (hook: string, rule: string) => ({
  apply: runOnWorker(buildDropRule(hook, rule)),
  repair: runOnWorker(REMOVE_RULES),
});
const createIptablesFault = (executable: string, rule: string) => ({
  cause: "packet-filter",
  message: new RegExp(`^w-1: the rule \`${executable} -A ${rule}\` drops`),
  apply: runOnWorker(`${executable} -A ${rule}`),
  repair: runOnWorker(`${executable} -D ${rule}`),
});
const createSysctlFault = (key: string) => ({
  apply: runOnWorker(`sysctl -w ${key}=0`),
  repair: runOnWorker(`sysctl -w ${key}=1`),
});

const FOREIGN_CNI = JSON.stringify({
  cniVersion: "1.0.0",
  name: "other",
  plugins: [
    { type: "bridge", bridge: "other0", isGateway: true, ipam: { type: "host-local", subnet: "10.88.0.0/16" } },
  ],
});

const WITHOUT_POLICY_ENGINE = `
  const edit = (path, change) => {
    const file = JSON.parse(fs.readFileSync(path));
    change(file);
    fs.writeFileSync(path, JSON.stringify(file));
  };
  edit("/etc/hawser/agent.json", (file) => delete file.duties.policy);
  edit("/etc/cni/net.d/10-hawser.conflist", (file) => (file.plugins = file.plugins.filter(({ type }) => type !== "hawser-policy")));`;

const createDenyAllFault = (name: string, matchLabels: object) => {
  const policy = {
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata: { name, namespace: "kube-system" },
    spec: { podSelector: { matchLabels }, policyTypes: [name.endsWith("egress") ? "Egress" : "Ingress"] },
  };
  return {
    apply: (cluster: TestCluster) => cluster.kube.apply(policy),
    repair: (cluster: TestCluster) => cluster.kube.delete(policy),
  };
};

async function listNodesRunning(cluster: TestCluster, label: string) {
  const pods = await cluster.kube.list<{ spec: { nodeName: string } }>(
    `/api/v1/namespaces/kube-system/pods?labelSelector=${encodeURIComponent(label)}`,
  );
  return pods.map(({ spec }) => spec.nodeName).sort();
}

export const NETWORK_FAULTS = {
  "the tunnel's port, inbound": {
    cause: "port-blocked",
    message: /^w-1: UDP 8472 from cp-1.* does not arrive; the mesh network needs it for pod traffic$/,
    withoutSsh: "unexplained",
    ...createDropFault("input", "udp dport 8472 drop"),
  },
  "the tunnel's port, outbound": {
    cause: "port-blocked",
    message: /^w-1: UDP 8472 from there does not arrive at cp-1/,
    ...createDropFault("output", "udp dport 8472 drop"),
  },
  "the kubelet's port": {
    cause: "port-blocked",
    message: /^w-1: TCP 10250 from/,
    withoutSsh: "port-blocked",
    ...createDropFault("input", "iifname eth0 tcp dport 10250 drop"),
  },
  "a narrow path": {
    cause: "mtu",
    message: /^w-1: a packet of 1500 bytes from .* does not arrive whole; the path carries 1400$/,
    withoutSsh: "mtu",
    ...createDropFault("input", "meta l4proto udp meta length > 1400 drop"),
  },
  "forwarding turned off": {
    cause: "forwarding-off",
    message: /^w-1: net.ipv4.ip_forward is off/,
    ...createSysctlFault("net.ipv4.ip_forward"),
  },
  "a forward chain that drops": {
    cause: "forwarding-off",
    message: /^w-1: .* the chain inet broken forward drops/,
    ...createDropFault("forward", "policy drop"),
  },
  "bridge netfilter turned off": {
    cause: "bridge-netfilter-off",
    message: /^w-1: net.bridge.bridge-nf-call-iptables is off/,
    ...createSysctlFault("net.bridge.bridge-nf-call-iptables"),
  },
  "another network's CNI file": {
    cause: "foreign-cni-config",
    message: /^w-1: \/etc\/cni\/net.d\/05-other.conflist comes before/,
    withoutSsh: "foreign-cni-config",
    apply: runOnWorker(`echo '${FOREIGN_CNI}' >/etc/cni/net.d/05-other.conflist`),
    repair: runOnWorker("rm /etc/cni/net.d/05-other.conflist; ip link delete other0"),
  },
  // The agent puts a deleted route back within seconds, so this one is outranked instead.
  "a rule that diverts a pod subnet": {
    cause: "routing-rule",
    message: /^w-1: the routing rule `99: from all to 10.244.0.0\/24 lookup 99` sends/,
    apply: (cluster) =>
      cluster.sh(
        "w-1",
        `ip route add default via ${cluster.lab.gateway.ipv4} table 99; ip rule add to 10.244.0.0/24 table 99 priority 99`,
      ),
    repair: runOnWorker("ip rule delete priority 99; ip route flush table 99"),
  },
  "a blackhole route within a pod subnet": {
    cause: "range-overlap",
    message: /^w-1: the route `blackhole 10.244.0.0\/25` takes precedence over the route to the pods on cp-1$/,
    apply: runOnWorker("ip route add blackhole 10.244.0.0/25"),
    repair: runOnWorker("ip route delete blackhole 10.244.0.0/25"),
  },
  "a VPN's routing table": {
    cause: "routing-rule",
    message: /^w-1: the routing rule `5270: from all lookup 52` sends the cluster's traffic to table 52 \(default via/,
    apply: (cluster) =>
      cluster.sh(
        "w-1",
        `ip route add default via ${cluster.lab.gateway.ipv4} table 52; ip rule add pref 5270 lookup 52`,
      ),
    repair: runOnWorker("ip rule delete pref 5270; ip route flush table 52"),
  },
  "a cloud image's REJECT rule": createIptablesFault(
    "iptables",
    "FORWARD -j REJECT --reject-with icmp-host-prohibited",
  ),
  "an iptables-legacy rule": createIptablesFault("iptables-legacy", "FORWARD -p tcp -m tcp --dport 8080 -j DROP"),
  "a frozen kube-proxy": {
    cause: "service-proxy-down",
    message: /^w-1: Service addresses are unreachable/,
    withoutSsh: "service-proxy-down",
    apply: runOnWorker("kill -STOP $(pidof kube-proxy)"),
    repair: runOnWorker("kill -CONT $(pidof kube-proxy)"),
  },
  "DNS pods that admit nobody": {
    cause: "dns",
    nodes: (cluster) => listNodesRunning(cluster, "k8s-app=kube-dns"),
    message: /the DNS server there does not resolve/,
    withoutSsh: "dns",
    ...createDenyAllFault("no-dns", { "k8s-app": "kube-dns" }),
  },
  "an ingress controller that may reach nobody": {
    cause: "ingress",
    nodes: (cluster) => listNodesRunning(cluster, "app.kubernetes.io/name=traefik"),
    message: /the ingress controller there does not pass a request on/,
    ...createDenyAllFault("no-egress", { "app.kubernetes.io/name": "traefik" }),
  },
  "a node without its policy engine": {
    cause: "policy-not-enforced",
    message: /^w-1: a pod there accepts a connection that its NetworkPolicy denies$/,
    withoutSsh: "policy-not-enforced",
    apply: runOnWorker(`${NODE} -e '${WITHOUT_POLICY_ENGINE}'; systemctl restart hawser-agent
      nft delete table inet hawser_policy; nft delete table bridge hawser_policy
      for link in $(ls /sys/class/net); do tc qdisc delete dev $link clsact 2>/dev/null || true; done`),
    repair: (cluster) => cluster.up(),
  },
  "a stopped agent": {
    cause: "agent-down",
    message: /^w-1: hawser-agent is not running/,
    apply: runOnWorker("systemctl stop hawser-agent"),
    repair: runOnWorker("systemctl start hawser-agent"),
  },
  "a rule that drops only hosts' traffic to pods": {
    cause: "packet-filter",
    message:
      /^w-1: the rule `inet broken output: ip daddr 10.244.0.0\/16 tcp dport 8080 .* drop` drops .* \(host to pod\)$/,
    ...createDropFault("output", "ip daddr 10.244.0.0/16 tcp dport 8080 ct status ! dnat drop"),
  },
  "a host that is off": {
    cause: "host-unreachable",
    message: /^w-1: SSH to .* failed/,
    withoutSsh: "host-unreachable",
    apply: (cluster) => stopHost(cluster.lab, "w-1"),
    async repair(cluster) {
      await startHost(cluster.lab, "w-1");
      await waitForAllReady(cluster);
      await waitUntil("its pods to be back", () => expectNoFindings(cluster), 90);
    },
  },
} satisfies Record<string, NetworkFault>;

export async function runCheck(cluster: TestCluster, { ssh = true, args = [] as string[] } = {}): Promise<Report> {
  const target = ssh ? ["-f", cluster.lab.clusterFile] : ["--kubeconfig", cluster.lab.kubeconfig];
  const { stdout, stderr, exitCode } = await execa("node", [CLI, "check", "--json", ...target, ...args], {
    reject: false,
  });
  if (!stdout) throw new Error(stderr);
  const report: Report = JSON.parse(stdout);
  expect(exitCode).toBe(report.ok ? 0 : 1);
  return report;
}

export async function expectNoFindings(cluster: TestCluster, options?: { ssh: boolean }) {
  const report = await runCheck(cluster, options);
  expect(report.findings).toEqual([]);
  return report;
}

export function expectOnlyFinding(
  { findings }: { findings: Pick<Finding, "cause" | "nodes">[] },
  cause: string,
  nodes: string[],
) {
  expect(
    findings.map((finding) => [finding.cause, finding.nodes]),
    JSON.stringify(findings, null, 2),
  ).toEqual([[cause, nodes]]);
}

/** Breaks the cluster, expects that cause and those nodes alone, and repairs it. */
export async function expectDiagnosis(cluster: TestCluster, fault: NetworkFault, { alsoWithoutSsh = false } = {}) {
  const nodes = (await fault.nodes?.(cluster)) ?? ["w-1"];
  await fault.apply(cluster);
  try {
    const [report, second] = await Promise.all([
      runCheck(cluster),
      alsoWithoutSsh && fault.withoutSsh && runCheck(cluster, { ssh: false }),
    ]);
    expectOnlyFinding(report, fault.cause, nodes);
    expect(report.findings[0]?.message).toMatch(fault.message);
    expect(report.skipped.filter(({ probe }) => probe === "packet trace")).toEqual([]);
    if (second) expectOnlyFinding(second, fault.withoutSsh ?? "", nodes);
  } finally {
    await fault.repair(cluster);
  }
}
