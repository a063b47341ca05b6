/**
 * metrics-server, local-path and the Gateway API on one cluster under `profile: cis`. No package provides them, so
 * BUNDLE names a bundle that `hawser bundle` made from a file that enables all three.
 */
import { describe, expect, it } from "vitest";
import { execOnHost } from "../../src/lab/index.ts";
import { useCluster, waitUntil } from "../lab/support/cluster.ts";
import { createSelfSigned } from "../lab/support/openssl.ts";
import { buildWebPodSpec, startWebPod } from "../lab/support/pods.ts";

const { BUNDLE } = process.env;
const HOSTNAME = "app.example.org";
const GATEWAY_API = "gateway.networking.k8s.io";
const ROUTE_CRD = `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/httproutes.${GATEWAY_API}`;
const API_SERVICE = "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io";
const METRICS_DEPLOYMENT = "/apis/apps/v1/namespaces/kube-system/deployments/hawser-metrics-server";
const TRAEFIK_SERVICE = "/api/v1/namespaces/kube-system/services/traefik";
const DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class";

describe.skipIf(!BUNDLE)("the basics under cis", () => {
  const cluster = useCluster({ controlPlanes: 1, workers: 1, source: undefined, bundle: BUNDLE }, (file) =>
    Object.assign(file, {
      profile: "cis",
      ingress: { gatewayApi: true },
      storage: { localPath: { enabled: true } },
      upgrade: { timeoutSeconds: 120 },
    }),
  );
  const certificate = createSelfSigned(HOSTNAME);
  const readObject = async (path: string) => Object(await cluster.kube.get(path));
  const applySections = (sections: object) => {
    cluster.edit((file) => Object.assign(file, sections));
    return cluster.up();
  };
  const expectRouteServed = async (address: string, ...curlOptions: string[]) => {
    for (const scheme of ["http", "https"]) {
      const command = ["curl", "-fsSm2", "--connect-to", `::${address}:`, ...curlOptions, `${scheme}://${HOSTNAME}`];
      const { stdout } = await waitUntil(scheme, () => execOnHost(cluster.lab, "cp-1", command), 30);
      expect(stdout).toBe("backend");
    }
  };
  const createClaimWithPod = async (name: string) => {
    const metadata = { name, namespace: "default" };
    const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } };
    await cluster.kube.apply({ apiVersion: "v1", kind: "PersistentVolumeClaim", metadata, spec: claim });
    const spec = buildWebPodSpec(
      { restartPolicy: "Never", volumes: [{ name: "data", persistentVolumeClaim: { claimName: name } }] },
      { command: ["sh", "-c", `echo ${name} >/data/file`], volumeMounts: [{ name: "data", mountPath: "/data" }] },
    );
    await cluster.kube.apply({ apiVersion: "v1", kind: "Pod", metadata, spec });
  };
  const readVolumeFiles = () => cluster.sh("w-1", "cat /var/lib/local-path/*/file | sort");

  it("has an available metrics API and a programmed Gateway when up exits", async () => {
    expect(await cluster.kubectl(["get", "--raw", "/apis/metrics.k8s.io/v1beta1"])).toContain("NodeMetrics");
    expect(await cluster.kubectl(["get", "gateway", "-n", "kube-system", "--no-headers"])).toMatch(/traefik +True/);
  });

  it("binds claims that name no class, and deletes a volume with its claim", async () => {
    await Promise.all(["deleted", "retained"].map(createClaimWithPod));
    await waitUntil("both volumes", async () => expect(await readVolumeFiles()).toBe("deleted\nretained"));
    expect(await cluster.sh("w-1", "stat -c %a /var/lib/local-path")).toBe("700");
    await cluster.kubectl(["delete", "pod/deleted", "pod/retained", "pvc/deleted", "--wait=false"]);
    await waitUntil("the deletion", async () => expect(await readVolumeFiles()).toBe("retained"));
  });

  it("serves an HTTPRoute on 80 and 443 by hostPort, with no certificate supplied", async () => {
    await startWebPod(cluster, "default", "backend", "cp-1");
    const spec = {
      parentRefs: [{ name: "traefik", namespace: "kube-system" }],
      hostnames: [HOSTNAME],
      rules: [{ backendRefs: [{ name: "backend", port: 80 }] }],
    };
    await cluster.kube.apply({ apiVersion: `${GATEWAY_API}/v1`, kind: "HTTPRoute", metadata: { name: "app" }, spec });
    await expectRouteServed(cluster.address("w-1"), "--insecure");
  });

  it("reports the usage of every node and of pods, and verifies kubelets", async () => {
    await waitUntil("the metrics", async () => {
      expect(await cluster.kubectl(["top", "nodes", "--no-headers"])).toMatch(/^cp-1 +\d+m .*\nw-1 +\d+m /);
      expect(await cluster.kubectl(["top", "pods", "-n", "kube-system"])).toMatch(/coredns\S+ +\d+m/);
    });
    expect(JSON.stringify((await readObject(METRICS_DEPLOYMENT)).spec)).not.toContain("insecure");
  });

  it("runs up and deletes a namespace while metrics-server is down", async () => {
    await cluster.kube.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: "obsolete" } });
    await cluster.kube.patch(METRICS_DEPLOYMENT, {
      spec: { template: { spec: { schedulerName: "absent" } } },
    });
    // The old ReplicaSet would replace a deleted pod.
    await cluster.kubectl(["delete", "-n", "kube-system", "replicaset", "-l", "app.kubernetes.io/name=metrics-server"]);
    await waitUntil("the outage", async () =>
      expect((await readObject(API_SERVICE)).status.conditions).toMatchObject([{ status: "False" }]),
    );
    await cluster.kube.remove("/api/v1/namespaces/obsolete");
    const stringData = { "tls.crt": certificate.pem, "tls.key": certificate.key };
    const metadata = { name: "site", namespace: "kube-system" };
    await cluster.kube.apply({ apiVersion: "v1", kind: "Secret", metadata, stringData });
    const { notes } = await applySections({
      ingress: { gatewayApi: true, mode: "hostNetwork", tls: { defaultSecret: "site" } },
    });
    expect(notes.join()).toContain("hawser-metrics-server is not rolled out");
    await waitUntil(
      "the namespace's deletion",
      async () => expect(await cluster.kube.get("/api/v1/namespaces/obsolete")).toBeUndefined(),
      90,
    );
  });

  it("serves the route on the host's network, with the default certificate", async () => {
    await execOnHost(cluster.lab, "cp-1", ["tee", "/tmp/site.crt"], { input: certificate.pem });
    await expectRouteServed(cluster.address("w-1"), "--cacert", "/tmp/site.crt");
  });

  it("restores the metrics API once metrics-server is back, with nothing left to plan", async () => {
    await waitUntil("the APIService's deletion", async () =>
      expect(await cluster.kube.get(API_SERVICE)).toBeUndefined(),
    );
    await cluster.kube.patch(METRICS_DEPLOYMENT, { spec: { template: { spec: { schedulerName: null } } } });
    await waitUntil("the metrics API", () => cluster.kubectl(["get", "--raw", "/apis/metrics.k8s.io/v1beta1"]));
    expect((await cluster.json(["plan"])).changes).toEqual([]);
  });

  it("yields to newer CRDs, another default class and another metrics-server", async () => {
    const newerVersion = { [`${GATEWAY_API}/bundle-version`]: "v1.99.0" };
    await cluster.kube.patch(ROUTE_CRD, { metadata: { annotations: newerVersion } });
    await cluster.kube.apply({
      apiVersion: "storage.k8s.io/v1",
      kind: "StorageClass",
      metadata: { name: "fast", annotations: { [DEFAULT_CLASS]: "true" } },
      provisioner: "example.org/fast",
    });
    // This Service does not exist, so the APIService is unavailable for the remaining tests.
    await cluster.kube.patch(API_SERVICE, { spec: { service: { name: "metrics-server" } } });
    await applySections({ ingress: { gatewayApi: true, mode: "overlay", serviceType: "LoadBalancer" } });
    expect((await readObject(ROUTE_CRD)).metadata.annotations).toMatchObject(newerVersion);
    expect((await readObject(API_SERVICE)).spec.service.name).toBe("metrics-server");
    expect(await cluster.kube.get(METRICS_DEPLOYMENT)).toBeUndefined();
    const { annotations } = (await readObject("/apis/storage.k8s.io/v1/storageclasses/local-path")).metadata;
    expect(annotations[DEFAULT_CLASS]).toBe("false");
  });

  it("serves the route through the Service in overlay mode, and publishes its LoadBalancer address", async () => {
    await expectRouteServed((await readObject(TRAEFIK_SERVICE)).spec.clusterIP, "--insecure");
    const ingress = [{ ip: "198.51.100.200" }];
    await cluster.kube.patch(`${TRAEFIK_SERVICE}/status`, { status: { loadBalancer: { ingress } } });
    await waitUntil("the Gateway's address", async () => {
      const { status } = await readObject(`/apis/${GATEWAY_API}/v1/namespaces/kube-system/gateways/traefik`);
      expect(status.addresses).toEqual([{ type: "IPAddress", value: "198.51.100.200" }]);
    });
  });

  it("retains volumes, CRDs and routes when the features are disabled", async () => {
    await applySections({ ingress: {}, storage: {} });
    expect(await cluster.kubectl(["get", "gateways,storageclasses", "-A", "-o", "name"])).toMatch(/^\S+\/fast$/);
    expect(await cluster.kubectl(["get", "httproutes,pvc", "-o", "name"])).toMatch(/\/app\n.*\/retained$/);
    expect(await readVolumeFiles()).toBe("retained");
  });

  it("passes check while an APIService is unavailable", async () => {
    expect((await cluster.json(["check"])).findings).toEqual([]);
  });

  it("retains the data of a mounted volume through down", async () => {
    const spec = buildWebPodSpec(
      { volumes: [{ name: "data", persistentVolumeClaim: { claimName: "retained" } }] },
      { volumeMounts: [{ name: "data", mountPath: "/data" }] },
    );
    await cluster.kube.apply({ apiVersion: "v1", kind: "Pod", metadata: { name: "reader" }, spec });
    expect(await waitUntil("the pod", () => cluster.kubectl(["exec", "reader", "--", "cat", "/data/file"]))).toBe(
      "retained",
    );
    await cluster.json(["down", "lab", "--yes"]);
    expect(await readVolumeFiles()).toBe("retained");
  });
});
