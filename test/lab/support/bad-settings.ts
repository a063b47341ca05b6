import { merge } from "es-toolkit";
import { expect } from "vitest";
import type { ClusterFile, TestCluster } from "./cluster.ts";
import { listNodeSummaries, listProcesses } from "./observe.ts";

const setCri = (settings: object) => ({
  overrides: { containerd: { plugins: { "io.containerd.grpc.v1.cri": settings } } },
});
const listArgs = (name: string, value: string) => ({ extraArgs: [{ name, value }] });
const setKubeadm = (clusterConfiguration: object) => ({ overrides: { kubeadm: { clusterConfiguration } } });

/** Each passes validation. `cause` is what `up` must quote. */
export const BAD_SETTINGS: Record<string, { change: ClusterFile; cause: RegExp }> = {
  "a setting that the CRI plugin rejects": {
    change: setCri({ containerd: { default_runtime_name: "missing" } }),
    cause: /without its CRI plugin:\n.*default_runtime_name/,
  },
  "a containerd setting of the wrong type": {
    change: { overrides: { containerd: { oom_score: "low" } } },
    cause: /containerd rejects the new .*config.toml:\n.*TOML/,
  },
  "a runc that does not exist": {
    change: setCri({ containerd: { runtimes: { runc: { options: { BinaryName: "/no/such/runc" } } } } }),
    cause: /a new pod does not start: .*\/no\/such\/runc/,
  },
  "a CNI directory without plugins": {
    change: setCri({ cni: { bin_dir: "/no/such/plugins" } }),
    cause: /a new pod does not start: .*\/no\/such\/plugins/,
  },
  "an unknown kubelet flag": {
    change: { overrides: { kubeletArgs: { "no-such-flag": "x" } } },
    cause: /kubelet rejects the new .*:\n.*unknown flag: --no-such-flag/,
  },
  "a kubelet setting out of range": {
    change: { overrides: { kubelet: { imageGCLowThresholdPercent: 200 } } },
    cause: /kubelet.service is crash-looping:\n.*imageGCLowThresholdPercent/,
  },
  "a kubelet with no capacity for a new pod": {
    change: { overrides: { kubelet: { maxPods: 5 } } },
    cause: /a new pod does not start: .*pods/,
  },
  "an unknown API server flag": {
    change: setKubeadm({ apiServer: listArgs("no-such-flag", "1") }),
    cause: /kube-apiserver rejects its new flags:\n.*unknown flag: --no-such-flag/,
  },
  "an API server that refuses the kubelet's probes": {
    change: setKubeadm({ apiServer: listArgs("authorization-mode", "Node") }),
    cause: /kube-apiserver to pass the kubelet's probes.* responds with 403/,
  },
  "another token audience": {
    change: setKubeadm({ apiServer: listArgs("api-audiences", "https://id.example.org") }),
    cause: /rejects the service account tokens that are in use/,
  },
  "an unknown etcd flag": {
    change: setKubeadm({ etcd: { local: listArgs("no-such-flag", "1") } }),
    cause: /etcd rejects its new flags:\n.*not defined: -no-such-flag/,
  },
  "an etcd quota below its size": {
    change: setKubeadm({ etcd: { local: listArgs("quota-backend-bytes", "4096") } }),
    cause: /quota-backend-bytes of 4096 is not above/,
  },
  "a scheduler configuration that does not exist": {
    change: setKubeadm({ scheduler: listArgs("config", "/no/such/file") }),
    cause: /kube-scheduler has the flag --config=\/no\/such\/file, and no volume/,
  },
  "a key file that only the leading controller manager reads": {
    change: setKubeadm({ controllerManager: listArgs("cluster-signing-key-file", "/etc/kubernetes/pki/missing.key") }),
    cause: /kube-controller-manager has the flag .*missing.key, and no volume/,
  },
  "an API server that cannot dial kubelets": {
    change: setKubeadm({ apiServer: listArgs("kubelet-preferred-address-types", "ExternalIP") }),
    cause: /the API server to reach the kubelet.*no preferred addresses/,
  },
  "an API server with an invalid TLS version": {
    change: setKubeadm({ apiServer: listArgs("tls-min-version", "1.2") }),
    cause: /kube-apiserver is crash-looping:\n.*unknown tls version/,
  },
  "an eviction threshold that is met already": {
    change: { overrides: { kubelet: { evictionHard: { "memory.available": "99%" } } } },
    cause: /memory.available<99% would evict pods at once/,
  },
  "a balancer image without HAProxy": {
    change: { artifacts: { images: { haproxy: "docker.io/library/busybox:1.37.0" } } },
    cause: /api-balancer is crash-looping:\n.*haproxy/,
  },
  "a kube-proxy setting out of range": {
    change: { overrides: { kubeProxy: { oomScoreAdj: 5000 } } },
    cause: /kube-proxy-\w+ on \S+ is crash-looping:\n.*OOMScoreAdj/,
  },
  "a CoreDNS image without CoreDNS": {
    change: { artifacts: { images: { coredns: "docker.io/library/busybox:1.37.0" } } },
    cause: /coredns-\S+ on \S+ is crash-looping/,
  },
};

/** `up` fails with the cause, restarts processes on one node at most, and leaves nothing to repair. */
export async function expectRollback(cluster: TestCluster, { change, cause }: (typeof BAD_SETTINGS)[string]) {
  const hosts = (await listNodeSummaries(cluster)).map(({ name }) => name);
  const before = await listProcesses(cluster, hosts);
  const file = cluster.edit((file) => merge(file, change), "bad.yaml");
  const { stderr, exitCode } = await cluster.hawser(["up", "--yes"], { file });
  expect(stderr).toMatch(cause);
  expect(stderr).toContain("is rolled back, and is healthy");
  expect(exitCode).toBe(1);
  const after = await listProcesses(cluster, hosts);
  // A replaced CoreDNS pod may be scheduled on another node.
  const maxAffectedCount = change.artifacts?.images?.coredns ? 2 : 1;
  expect(hosts.filter((_, index) => after[index] !== before[index]).length).toBeLessThanOrEqual(maxAffectedCount);
  expect(await listNodeSummaries(cluster)).toMatchObject(hosts.map(() => ({ ready: true, cordoned: false })));
  const { changes } = await cluster.json(["plan"]);
  expect(changes.filter(({ step }) => step !== "record" && step !== "enroll")).toEqual([]);
  return stderr;
}
