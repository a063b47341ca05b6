import type { V1Node, V1ServiceAccount } from "@kubernetes/client-node";
import { describe, expect, it } from "vitest";
import { type TestCluster, waitUntil } from "../support/cluster.ts";
import { buildWebPodSpec } from "../support/pods.ts";

const ISOLATED = ["default", "kube-public", "kube-system"];

export function testCisProfile(cluster: TestCluster) {
  describe("the cis profile", () => {
    it("enforces restricted Pod Security outside kube-system", async () => {
      const spec = buildWebPodSpec({}, { securityContext: {} });
      const applyPod = (namespace: string) =>
        cluster.kube.apply(
          { apiVersion: "v1", kind: "Pod", metadata: { name: "root", namespace }, spec },
          { dryRun: true },
        );
      await expect(applyPod("default")).rejects.toThrow('violates PodSecurity "restricted:latest"');
      expect(await applyPod("kube-system")).toMatchObject({ kind: "Pod" });
    });

    it("mounts no token of a default service account, in new namespaces too", async () => {
      await cluster.kube.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: "fresh" } });
      for (const namespace of [...ISOLATED, "fresh"]) {
        await waitUntil(`the account in ${namespace}`, async () => {
          const path = `/api/v1/namespaces/${namespace}/serviceaccounts/default`;
          expect((await cluster.kube.get<V1ServiceAccount>(path))?.automountServiceAccountToken).toBe(false);
        });
      }
      await cluster.kube.remove("/api/v1/namespaces/fresh");
    });

    it("audits the use of a Secret without its content", async () => {
      await cluster.kubectl(["create", "secret", "generic", "audited", "--from-literal=word=open-sesame"]);
      await cluster.kubectl(["delete", "secret", "audited"]);
      const logs = await Promise.all(
        ["cp-1", "cp-2", "cp-3"].map((host) => cluster.sh(host, "grep audited /var/log/kube-audit/audit.log || true")),
      );
      expect(logs.join()).toMatch(/"verb":"create".*"resource":"secrets"/);
      expect(logs.join()).not.toContain(btoa("open-sesame"));
    });

    it("runs kubelets that protect the kernel's settings", async () => {
      expect(await cluster.kube.get("/api/v1/nodes/w-1/proxy/configz")).toMatchObject({
        kubeletconfig: { protectKernelDefaults: true, seccompDefault: true },
      });
      expect(await cluster.sh("w-1", "cat /proc/sys/kernel/panic")).toBe("10");
    });

    it("leaves nothing but the CA's certificate for other users to read", async () => {
      const paths = "/etc/kubernetes /etc/cni/net.d /var/lib/kubelet/config.yaml /etc/systemd/system/kubelet.service*";
      const script = `find ${paths} -type f '(' -perm /077 -o ! -user root ')'; stat -c %a /var/lib/etcd`;
      expect(await cluster.sh("cp-1", script)).toBe("/etc/kubernetes/pki/ca.crt\n700");
    });

    it("undoes an edit that opens a policy", async () => {
      const path = "/apis/networking.k8s.io/v1/namespaces/kube-public/networkpolicies/hawser-isolation";
      await cluster.kube.patch(path, { spec: { ingress: [{ from: [{ podSelector: {}, namespaceSelector: {} }] }] } });
      await cluster.up();
      expect(await cluster.kube.get(path)).toHaveProperty("spec.ingress", [{ from: [{ podSelector: {} }] }]);
    });

    it("admits just the nodes' own pod-network addresses, as nodes come and go", async () => {
      const expectAllowed = (cidrs: string[]) =>
        waitUntil("the policies to follow", async () => {
          const from = cidrs.toSorted().map((cidr) => ({ ipBlock: { cidr } }));
          for (const namespace of ISOLATED) {
            const path = `/apis/networking.k8s.io/v1/namespaces/${namespace}/networkpolicies/mesh-host-networking`;
            expect(await cluster.kube.get(path)).toHaveProperty("spec.ingress", [{ from }]);
          }
        });
      const nodes = await cluster.kube.list<V1Node>("/api/v1/nodes");
      const listed = nodes.flatMap(({ spec }) => spec?.podCIDRs ?? []).map((cidr) => cidr.replace("/24", "/32"));
      expect(listed).toHaveLength(4);
      await expectAllowed(listed);

      await cluster.kube.create("/api/v1/nodes", { metadata: { name: "guest" }, spec: { podCIDR: "10.244.77.0/24" } });
      try {
        await expectAllowed([...listed, "10.244.77.0/32"]);
        expect((await cluster.json(["plan"])).changes).toEqual([]);
      } finally {
        await cluster.kube.remove("/api/v1/nodes/guest");
      }
      await expectAllowed(listed);
    });
  });
}
