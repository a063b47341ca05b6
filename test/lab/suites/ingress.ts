import type { V1Service } from "@kubernetes/client-node";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { type TestCluster, waitUntil } from "../support/cluster.ts";
import { createSelfSigned } from "../support/openssl.ts";
import { startWebPod, WEB_PORT } from "../support/pods.ts";

const NETWORKING = "networking.k8s.io/v1";
const NODE_PORTS = { backend: 30080, unauthorized: 30081 };
const [APP, LEGACY] = ["app.example.org", "legacy.example.org"];

/** For a cluster under `profile: cis`. The controller runs on w-1, and its backend on a control plane, in `default`. */
export function testIngress(cluster: TestCluster, { isMesh = true, hasRelay = true } = {}) {
  describe("ingress under cis", () => {
    const certificates = { [APP]: createSelfSigned(APP), [LEGACY]: createSelfSigned(LEGACY) };
    const buildSecret = (host: string, namespace: string) => ({
      apiVersion: "v1",
      kind: "Secret",
      metadata: { name: host, namespace },
      stringData: { "tls.crt": certificates[host]?.pem, "tls.key": certificates[host]?.key },
    });
    const buildIngress = (host: string, more: object) => {
      const backend = { service: { name: "backend", port: { number: 80 } } };
      const spec = { rules: [{ host, http: { paths: [{ path: "/", pathType: "Prefix", backend }] } }], ...more };
      return { apiVersion: NETWORKING, kind: "Ingress", metadata: { name: host, namespace: "default" }, spec };
    };
    const buildNodePortService = (app: keyof typeof NODE_PORTS, namespace: string) => ({
      apiVersion: "v1",
      kind: "Service",
      metadata: { name: `${app}-node-port`, namespace },
      spec: { type: "NodePort", selector: { app }, ports: [{ port: WEB_PORT, nodePort: NODE_PORTS[app] }] },
    });
    const usersPolicy = {
      apiVersion: NETWORKING,
      kind: "NetworkPolicy",
      metadata: { name: "users-own", namespace: "default" },
      spec: { podSelector: { matchLabels: { app: "other" } } },
    };
    const backendNodePort = buildNodePortService("backend", "default");
    const objects = [
      buildSecret(APP, "default"),
      buildSecret(LEGACY, "kube-system"),
      buildIngress(APP, { tls: [{ hosts: [APP], secretName: APP }] }),
      buildIngress(LEGACY, { ingressClassName: "nginx", tls: [{ hosts: [LEGACY] }] }),
      backendNodePort,
      buildNodePortService("unauthorized", "untrusted"),
      usersPolicy,
    ];
    let backend = "";
    const getControlPlane = (index: number) => `cp-${Math.min(index, cluster.lab.controlPlanes)}`;

    const applyIngress = async (settings: object | undefined) => {
      cluster.edit((file) => Object.assign(file, { ingress: settings }));
      await cluster.up();
    };
    /** Trusts only the certificate that was made for `host`. */
    const runCurl = async (from: string, url: string, address: string, ...more: string[]) => {
      const { hostname } = new URL(url);
      const command = ["curl", "-fsSm2", "--cacert", "/tmp/site.crt", "--connect-to", `::${address}:`, ...more, url];
      const input = certificates[hostname]?.pem;
      const script = 'cat >/tmp/site.crt; exec "$@"';
      return (await cluster.exec(from, ["sh", "-c", script, "sh", ...command], { input })).stdout;
    };
    const expectServed = async (from: string, address: string, ...urls: string[]) => {
      for (const url of urls) expect(await waitUntil(url, () => runCurl(from, url, address), 30)).toBe("backend");
    };
    /** The responses that `pod`, in another namespace, gets from `targets`. */
    const fetchTargets = async (pod: string, targets: string[]) => {
      const script = 'for target; do timeout 2 wget -qO- "http://$target" 2>/dev/null & done; wait';
      return cluster.kubectl(["exec", "-n", "untrusted", pod, "--", "sh", "-c", script, "sh", ...targets]);
    };
    const expectBackendIsolated = async () => {
      const listNodeEndpoints = (port: number) => cluster.listNodes().map((node) => `${cluster.address(node)}:${port}`);
      const backendTargets = [
        `${backend}:${WEB_PORT}`,
        "backend.default.svc.cluster.local",
        ...listNodeEndpoints(NODE_PORTS.backend),
      ];
      // The same paths to a pod that nothing isolates show that the policies cause the timeouts.
      const unisolatedTargets = [
        "unauthorized.untrusted.svc.cluster.local",
        ...listNodeEndpoints(NODE_PORTS.unauthorized),
      ];
      const tryFrom = (pod: string) =>
        waitUntil(`${pod} to reach what is open`, async () => {
          const responses = (await fetchTargets(pod, [...backendTargets, ...unisolatedTargets])).split("\n");
          if (!responses.includes("backend")) expect(responses).toHaveLength(unisolatedTargets.length);
          return responses;
        });
      for (const responses of await Promise.all(["beside-controller", "beside-backend", "unauthorized"].map(tryFrom))) {
        expect(responses).toEqual(unisolatedTargets.map(() => "unauthorized"));
      }
    };
    const listPolicyNames = async () => {
      const list = await cluster.kube.list<V1Service>(`/apis/${NETWORKING}/namespaces/default/networkpolicies`);
      return list.map(({ metadata }) => metadata?.name);
    };

    beforeAll(async () => {
      [backend] = await Promise.all([
        startWebPod(cluster, "default", "backend", getControlPlane(2)),
        startWebPod(cluster, "untrusted", "beside-controller", "w-1"),
        startWebPod(cluster, "untrusted", "beside-backend", getControlPlane(2)),
        startWebPod(cluster, "untrusted", "unauthorized", getControlPlane(3)),
      ]);
      await Promise.all(objects.map((object) => cluster.kube.apply(object)));
    });
    afterAll(async () => {
      const started = ["Pod", "Service"].map((kind) => ({
        apiVersion: "v1",
        kind,
        metadata: { name: "backend", namespace: "default" },
      }));
      await Promise.all([...objects, ...started].map((object) => cluster.kube.delete(object)));
      await cluster.kube.remove("/api/v1/namespaces/untrusted");
      await applyIngress(undefined);
    });

    it("serves HTTP and HTTPS by hostPort, as it does by default", async () => {
      await expectServed("outsider", cluster.address("w-1"), `http://${APP}`, `https://${APP}`);
      await expect(runCurl("outsider", `http://${LEGACY}`, cluster.address("w-1"))).rejects.toThrow("404");
      await expectBackendIsolated();
    });

    if (isMesh)
      it("lets the API server reach an isolated pod on another node", async () => {
        const path = `/api/v1/namespaces/default/pods/backend:${WEB_PORT}/proxy/cgi-bin/peer`;
        expect(await cluster.kubectl(["get", "--raw", path])).toMatch(/10\.244\.\d+\.0\b/);
      });

    it("serves on the host's network, with the class nginx and a default certificate", async () => {
      const settings = { mode: "hostNetwork", httpsPort: 8443, nginxClass: true, tls: { defaultSecret: LEGACY } };
      if (!hasRelay) {
        await expect(applyIngress(settings)).rejects.toThrow("backend-node-port");
        await cluster.kube.delete(backendNodePort);
      }
      await applyIngress(settings);
      if (!hasRelay) await expect(cluster.kube.apply(backendNodePort)).rejects.toThrow("bypasses NetworkPolicy");
      const urls = [`http://${APP}`, `https://${APP}:8443`, `https://${LEGACY}:8443`];
      await expectServed("outsider", cluster.address("w-1"), ...urls);
      await expectBackendIsolated();
      if (isMesh) expect(await listPolicyNames()).toEqual(["hawser-isolation", "mesh-host-networking", "users-own"]);
    });

    it("serves through its Service alone in overlay mode", async () => {
      await applyIngress({ mode: "overlay", httpPort: 8080, httpsPort: 8443, serviceType: "NodePort" });
      await waitUntil("the NodePort to be admitted", () => cluster.kube.apply(backendNodePort));
      const { spec } = (await cluster.kube.get<V1Service>("/api/v1/namespaces/kube-system/services/traefik")) ?? {};
      await expectServed("cp-1", spec?.clusterIP ?? "", `http://${APP}:8080`, `https://${APP}:8443`);
      const [http, https] = spec?.ports?.map((port) => port.nodePort) ?? [];
      await expectServed(
        "outsider",
        cluster.address(getControlPlane(3)),
        `http://${APP}:${http}`,
        `https://${APP}:${https}`,
      );
      await expect(runCurl("cp-1", `http://${APP}:8080`, cluster.address("w-1"))).rejects.toThrow("Failed to connect");
      await expectBackendIsolated();
    });
  });
}
