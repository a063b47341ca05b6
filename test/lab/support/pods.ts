import type { V1Pod } from "@kubernetes/client-node";
import { buildRestrictedContext } from "../../../src/blueprint/objects.ts";
import { BUSYBOX_IMAGE } from "../../../src/lab/index.ts";
import { type TestCluster, waitUntil } from "./cluster.ts";

export const WEB_PORT = 8080;

/** A pod that restricted Pod Security admits. It serves its own name, and /cgi-bin/peer tells a client its address. */
export function buildWebPodSpec(overrides: Record<string, unknown> = {}, container: Record<string, unknown> = {}) {
  const script = `mkdir -p /tmp/cgi-bin; cd /tmp; echo $HOSTNAME >index.html; head -c 300000 /dev/urandom >large
    printf '#!/bin/sh\\necho; echo $REMOTE_ADDR\\n' >cgi-bin/peer; chmod +x cgi-bin/peer
    httpd -f -p ${WEB_PORT} & trap exit TERM; wait`;
  const securityContext = { ...buildRestrictedContext(1000), readOnlyRootFilesystem: false };
  const web = { name: "web", image: BUSYBOX_IMAGE, command: ["sh", "-c", script], securityContext };
  return { terminationGracePeriodSeconds: 1, containers: [{ ...web, ...container }], ...overrides };
}

/** A namespace that admits any pod, under `profile: cis` too. */
export function makeNamespace(cluster: TestCluster, name: string) {
  const labels = { "pod-security.kubernetes.io/enforce": "privileged" };
  return cluster.kube.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name, labels } });
}

/** Starts a web pod labelled `app=NAME` on a node that has the image, with a Service of the same name. Returns its address. */
export async function startWebPod(
  cluster: TestCluster,
  namespace: string,
  name: string,
  nodeName: string,
  container = {},
) {
  const metadata = { name, namespace, labels: { app: name } };
  if (namespace !== "default") await makeNamespace(cluster, namespace);
  const service = { selector: metadata.labels, ports: [{ port: 80, targetPort: WEB_PORT }] };
  await cluster.kube.apply({ apiVersion: "v1", kind: "Service", metadata, spec: service });
  // The namespace's service account appears a moment after it.
  const pod = { apiVersion: "v1", kind: "Pod", metadata, spec: buildWebPodSpec({ nodeName }, container) };
  await waitUntil(`pod ${name} to be admitted`, () => cluster.kube.apply(pod));
  return waitUntil(`pod ${name} to run`, async () => {
    const { status } = (await cluster.kube.get<V1Pod>(`/api/v1/namespaces/${namespace}/pods/${name}`)) ?? {};
    if (status?.phase !== "Running" || !status.podIP)
      throw new Error(JSON.stringify(status?.containerStatuses ?? status));
    return status.podIP;
  });
}

/** What a pod gets from a URL. Throws if it gets nothing within two seconds. */
export function fetchFrom(cluster: TestCluster, namespace: string, pod: string, url: string, host?: string) {
  return cluster.kubectl(["exec", "-n", namespace, pod, "--", "timeout", "2", "wget", "-qO-", url], { host });
}
