/** Other tools' files, written for lab hosts, are imported and then brought up. */
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { toMerged } from "es-toolkit";
import { execa } from "execa";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { BUSYBOX_IMAGE, importImage } from "../../src/lab/index.ts";
import { CLI, type TestCluster, useHosts, waitUntil } from "../lab/support/cluster.ts";
import { fetchFrom, startWebPod } from "../lab/support/pods.ts";

const HOSTS = { controlPlanes: 1, workers: 1 };

// The lab has no image of a third party's plugin, so each source names one that Hawser lacks and gets the mesh.
describe("an RKE1 cluster.yml", () => {
  const cluster = useHosts(HOSTS);

  it("comes up as the cluster that it describes", async () => {
    const [first, second] = [cluster.address("cp-1"), cluster.address("w-1")];
    const file = `cluster_name: from-rke
kubernetes_version: v${cluster.lab.kubernetes}-rancher1-1
ssh_key_path: ${cluster.lab.sshKey}
nodes:
  - { address: ${first}, user: root, port: "22", role: [controlplane, etcd, worker], hostname_override: "" }
  - { address: ${second}, user: root, role: [worker], hostname_override: Edge-1, labels: { edge: true } }
network: { plugin: weave, mtu: 0 }
services:
  kubeproxy: { extra_args: { proxy-mode: nftables } }
  kubelet: { extra_args: { max-pods: 50 } }
ingress: { http_port: 8080, node_selector: { edge: "true" } }
`;
    await importAndStart(cluster, "rke", { "cluster.yml": file });
    await expectWorking(cluster, {
      nodes: [first, "edge-1"],
      pods: /^10\.42\./,
      dns: "10.43.0.10",
      domain: "cluster.local",
    });
    expect(await cluster.kubectl(["get", "node", "edge-1", "-o=jsonpath={.status.capacity.pods}"])).toBe("50");

    const backend = { service: { name: "server", port: { number: 80 } } };
    await cluster.kube.apply({
      apiVersion: "networking.k8s.io/v1",
      kind: "Ingress",
      metadata: { name: "web", namespace: "moved" },
      spec: {
        ingressClassName: "nginx",
        rules: [{ host: "web.test", http: { paths: [{ path: "/", pathType: "Prefix", backend }] } }],
      },
    });
    const request = () => cluster.sh("cp-1", `curl -fsm 3 -H 'Host: web.test' http://${second}:8080`);
    expect(await waitUntil("the Ingress of class nginx to respond", request, 40)).toBe("server");
  });
});

describe("a Kubespray inventory", () => {
  const cluster = useHosts(HOSTS);

  it("comes up as the cluster that it describes", async () => {
    await importAndStart(cluster, "kubespray", {
      "hosts.ini": `[kube-master]
node1 ansible_host=${cluster.address("cp-1")} ip="{{ ansible_host }}"
[etcd:children]
kube-master
[kube-node]
node[1:2]
[all:vars]
ansible_user=root
ansible_ssh_private_key_file=${cluster.lab.sshKey}
`,
      "host_vars/node2.yml": `ansible_host: ${cluster.address("w-1")}\n`,
      "group_vars/k8s_cluster/k8s-cluster.yml": `kube_version: v${cluster.lab.kubernetes}
kube_network_plugin: kube-router
kube_proxy_mode: nftables
kube_network_node_prefix: 25
cluster_name: moved.test
dns_domain: "{{ cluster_name }}"
`,
    });
    await expectWorking(cluster, {
      nodes: ["node1", "node2"],
      pods: /^10\.233\.64\./,
      dns: "10.233.0.3",
      domain: "moved.test",
    });
  });
});

/** Adds to the import only what no other tool's file can say: the lab's bundle, host keys and nesting. */
async function importAndStart(cluster: TestCluster, kind: string, files: Record<string, string>) {
  const directory = join(cluster.lab.dir, kind);
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), text);
  }
  const imported = parse((await execa("node", [CLI, "import", kind, directory])).stdout);
  cluster.edit((file) => {
    const { artifacts, overrides, metricsServer } = file;
    const lab = { artifacts, overrides, metricsServer, ssh: { knownHosts: file.ssh.knownHosts } };
    for (const key of Object.keys(file)) delete file[key];
    Object.assign(file, toMerged(imported, lab));
  });
  await cluster.up();
  await Promise.all([cluster.connect(), importImage(cluster.lab, BUSYBOX_IMAGE)]);
}

async function expectWorking(cluster: TestCluster, { nodes, pods, dns, domain }) {
  const addresses = await Promise.all([
    startWebPod(cluster, "moved", "client", nodes[0]),
    startWebPod(cluster, "moved", "server", nodes[1]),
  ]);
  expect(addresses).toEqual([expect.stringMatching(pods), expect.stringMatching(pods)]);
  const resolver = await cluster.kubectl(["exec", "-n", "moved", "client", "--", "cat", "/etc/resolv.conf"]);
  expect(resolver).toContain(`nameserver ${dns}`);
  const fetch = () => fetchFrom(cluster, "moved", "client", `http://server.moved.svc.${domain}`);
  expect(await waitUntil("the Service on the other node to respond", fetch)).toBe("server");
  expect(await cluster.json(["plan"])).toMatchObject({ changes: [] });
}
