import type { V1Pod } from "@kubernetes/client-node";
import { buildRestrictedContext } from "../../../src/blueprint/objects.ts";
import type { KubeObject } from "../../../src/util/kube-object.ts";
import type { TestCluster } from "./cluster.ts";
import { createSelfSigned } from "./openssl.ts";

export const WEBHOOK_MESSAGE = "the test's webhook was called";
/** The webhook denies the ConfigMaps that have this label. */
export const WEBHOOK_LABELS = { webhook: "deny" };

const NAME = "test-webhook";
const NAMESPACE = "kube-system";
const PORT = 9443;

const REVIEW = JSON.stringify({
  apiVersion: "admission.k8s.io/v1",
  kind: "AdmissionReview",
  response: { uid: "%[req.body,json_query('$.request.uid')]", allowed: false, status: { message: WEBHOOK_MESSAGE } },
});
const HAPROXY_CONFIG = `global
  maxconn 20
frontend webhook
  mode http
  timeout client 10s
  bind :::${PORT} v4v6 ssl crt /config/tls.pem
  option http-buffer-request
  http-request return content-type application/json lf-file /config/review.json
`;

/** An admission webhook on `nodeName`. It is HAProxy, since every node has that image and it terminates TLS. */
export async function buildWebhookObjects(cluster: TestCluster, nodeName: string): Promise<KubeObject[]> {
  const pods = await cluster.kube.list<V1Pod>(`/api/v1/namespaces/${NAMESPACE}/pods`);
  const image = pods.map(({ spec }) => spec?.containers[0]?.image).find((name) => name?.includes("haproxy"));
  const { pem, key } = createSelfSigned(`${NAME}.${NAMESPACE}.svc`);
  const metadata = { name: NAME, namespace: NAMESPACE, labels: { app: NAME } };
  const container = {
    name: NAME,
    image,
    command: ["haproxy", "-db", "-f", "/config/haproxy.cfg"],
    ports: [{ name: "webhook", containerPort: PORT }],
    securityContext: buildRestrictedContext(99),
    volumeMounts: [{ name: "config", mountPath: "/config" }],
  };
  const volumes = [{ name: "config", secret: { secretName: NAME } }];
  const webhook = {
    name: "deny.hawser.test",
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    timeoutSeconds: 3,
    objectSelector: { matchLabels: WEBHOOK_LABELS },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["configmaps"] }],
    clientConfig: { service: { name: NAME, namespace: NAMESPACE }, caBundle: btoa(pem) },
  };
  const stringData = { "haproxy.cfg": HAPROXY_CONFIG, "tls.pem": pem + key, "review.json": REVIEW };
  return [
    { apiVersion: "v1", kind: "Secret", metadata, stringData },
    {
      apiVersion: "v1",
      kind: "Pod",
      metadata,
      spec: { nodeName, terminationGracePeriodSeconds: 1, containers: [container], volumes },
    },
    {
      apiVersion: "v1",
      kind: "Service",
      metadata,
      spec: { selector: metadata.labels, ports: [{ port: 443, targetPort: PORT }] },
    },
    {
      apiVersion: "admissionregistration.k8s.io/v1",
      kind: "ValidatingWebhookConfiguration",
      metadata: { name: NAME },
      webhooks: [webhook],
    },
  ];
}
