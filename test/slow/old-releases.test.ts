/** The other lab tests run 1.33 and 1.34. These are the older minors that Hawser supports. */
import { beforeAll, describe, expect, test } from "vitest";
import { BUSYBOX_IMAGE, importImage } from "../../src/lab/index.ts";
import { useCluster, waitUntil } from "../lab/support/cluster.ts";
import { fetchFrom, startWebPod } from "../lab/support/pods.ts";

describe.each(["1.31.4", "1.32.3"])("Kubernetes %s", (kubernetes) => {
  const cluster = useCluster({ kubernetes, workers: 1 });
  beforeAll(() => importImage(cluster.lab, BUSYBOX_IMAGE));

  test("runs on every node, and a second up changes nothing", async () => {
    const { nodes } = await cluster.json(["status"]);
    expect(nodes).toMatchObject(Array(2).fill({ ready: true, version: kubernetes, problems: [] }));
    expect((await cluster.up()).changes).toEqual([]);
  });

  test("lets a pod fetch from a pod on another node, by Service name", async () => {
    await Promise.all([startWebPod(cluster, "old", "client", "cp-1"), startWebPod(cluster, "old", "server", "w-1")]);
    expect(await waitUntil("an answer", () => fetchFrom(cluster, "old", "client", "http://server"))).toBe("server");
  });

  test("lets an agent renew its token for its own node, and for no other", async () => {
    const renew = (node: string) =>
      cluster.sh(
        "w-1",
        `curl --silent --cacert /etc/kubernetes/pki/ca.crt --oauth2-bearer "$(cat /var/lib/hawser/token)" \\
          --json '{ "spec": { "boundObjectRef": { "apiVersion": "v1", "kind": "Node", "name": "${node}" } } }' \\
          https://${cluster.address("cp-1")}:6443/api/v1/namespaces/kube-system/serviceaccounts/hawser-agent/token`,
      );
    expect(JSON.parse(await renew("w-1")).kind).toBe("TokenRequest");
    expect(JSON.parse(await renew("cp-1")).message).toContain("must be bound to its own node");
  });
});
