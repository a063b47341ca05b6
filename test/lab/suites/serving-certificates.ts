import type { V1CertificateSigningRequest } from "@kubernetes/client-node";
import { describe, expect, it } from "vitest";
import { parseSpec } from "../../../src/blueprint/validate.ts";
import { render } from "../../../src/operations/render.ts";
import { buildClusterInput } from "../../../src/spec/testing.ts";
import { type TestCluster, waitUntil } from "../support/cluster.ts";
import { createServingRequest } from "../support/openssl.ts";

const REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const AS_KUBELET = ["--as=system:node:w-1", "--as-group=system:nodes"];

export function testServingCertificates(cluster: TestCluster) {
  describe("kubelets' serving certificates", () => {
    it("come from the cluster's CA, for each node's address", async () => {
      for (const node of ["cp-1", "cp-2", "cp-3", "w-1"]) {
        const url = `https://${cluster.address(node)}:10250/healthz`;
        expect(await cluster.sh("cp-1", `curl -sS --cacert /etc/kubernetes/pki/ca.crt ${url}`)).toBe("Unauthorized");
      }
    });

    it("are approved for a node's own address, and not for another's", async () => {
      const createRequest = (name: string, owner: string) => {
        const spec = createServingRequest("w-1", `DNS:w-1,IP:${cluster.address(owner)}`);
        const type = { apiVersion: "certificates.k8s.io/v1", kind: "CertificateSigningRequest" };
        const input = JSON.stringify({ ...type, metadata: { name }, spec });
        return cluster.kubectl(["create", ...AS_KUBELET, "-f", "-"], { input });
      };
      const status = async (name: string) =>
        (await cluster.kube.get<V1CertificateSigningRequest>(`${REQUESTS}/${name}`))?.status;
      await Promise.all([createRequest("own", "w-1"), createRequest("foreign", "cp-1")]);

      await waitUntil("a certificate", async () => expect((await status("own"))?.certificate).toBeTruthy());
      for (const host of ["cp-1", "cp-2", "cp-3"]) {
        await waitUntil(`${host}'s rejection`, async () =>
          expect(await cluster.sh(host, "journalctl -u hawser-agent -o cat")).toContain(
            `not approving foreign: w-1 does not own ["${cluster.address("cp-1")}"]`,
          ),
        );
      }
      expect(await status("foreign")).toEqual({});
      await Promise.all(["own", "foreign"].map((name) => cluster.kube.remove(`${REQUESTS}/${name}`)));
    });

    it("can take addresses from a cloud, since a kubelet may then report none of its own choosing", async () => {
      const { objects } = render(parseSpec(buildClusterInput({ kubernetes: { cloudProvider: "external" } })));
      const guard = objects.filter(({ metadata }) => metadata.name === "hawser-node-reported-addresses");
      const { metadata, ...node } = Object(await cluster.kube.get("/api/v1/nodes/w-1"));
      const reportAddress = (address: string, ...login: string[]) => {
        const status = { addresses: [{ type: "ExternalIP", address }] };
        const input = JSON.stringify({ ...node, metadata: { ...metadata, resourceVersion: undefined }, status });
        const path = "/api/v1/nodes/w-1/status?dryRun=All";
        return cluster.kubectl(["replace", "--raw", path, "-f", "-", ...login], { input });
      };
      await Promise.all(guard.map((object) => cluster.kube.apply(object)));
      try {
        await waitUntil(
          "the guard to hold",
          () => expect(reportAddress("198.51.100.9", ...AS_KUBELET)).rejects.toThrow("a kubelet may report only"),
          15,
        );
        expect(await reportAddress(cluster.address("w-1"), ...AS_KUBELET)).toContain("ExternalIP");
        expect(await reportAddress("198.51.100.9")).toContain("198.51.100.9");
      } finally {
        await Promise.all(guard.map((object) => cluster.kube.delete(object)));
      }
    });
  });
}
