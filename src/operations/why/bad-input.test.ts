import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { formatAnswer } from "../../cli/why-text.ts";
import { Kube } from "../../kube/client.ts";
import { UsageError } from "../../util/errors.ts";
import { buildAnswer } from "./answer.ts";
import { why } from "./index.ts";
import { loadClusterInventory } from "./inventory.ts";
import { parseQuestion } from "./question.ts";
import { writeShopWith } from "./testing.ts";

/** The shop's own policies allow this connection. */
const askWhy = (manifests: string) => why({ manifests }, "shop/web", "shop/db", 5432);

const POLICY = `apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny
  namespace: shop
spec:
  podSelector: { matchLabels: { app: web } }
  policyTypes: [Egress]
`;
const WORKLOAD = `apiVersion: apps/v1
kind: Deployment
metadata: { name: cache, namespace: shop }
spec:
  template:
    metadata:
      labels: { app: cache }
    spec:
      hostNetwork: true
      containers:
        - ports: [{ containerPort: 80 }]
`;
const SERVICE = `apiVersion: v1
kind: Service
metadata: { name: cache, namespace: shop }
spec:
  selector: { app: cache }
  ports:
    - port: 80
`;

describe("an invalid manifest", () => {
  it("is valid before the edit", async () => {
    const manifests = writeShopWith({ "a.yaml": [POLICY, WORKLOAD, SERVICE].join("---\n") });
    expect(await askWhy(manifests)).toMatchObject({ verdict: "denied", denied: ["egress"] });
  });

  it.each([
    [POLICY, "namespace:", "namepsace:", 5, "namepsace"],
    [POLICY, "  namespace:", "namespace:", 5, "namespace"],
    [POLICY, "shop", "$NAMESPACE", 5, "metadata.namespace"],
    [POLICY, "shop", "{{ .Release.Namespace }}", 5, "metadata.namespace"],
    [POLICY, "app: web", "app: $APP", 7, "matchLabels.app"],
    [POLICY, "kind:", "knid:", 1, "kind"],
    [POLICY, "apiVersion:", "apiversion:", 1, "apiVersion"],
    [POLICY, "NetworkPolicy", "NetworkPolcy", 2, "NetworkPolcy"],
    [POLICY, "NetworkPolicy", "networkpolicy", 2, "networkpolicy"],
    [POLICY, "NetworkPolicy", "Netpol", 2, "Netpol"],
    [POLICY, "networking.k8s.io/v1", "networking.k8s.io/v1beta1", 1, "v1beta1"],
    [POLICY, "networking.k8s.io/v1", "network.k8s.io/v1", 1, "network.k8s.io"],
    [POLICY, "networking.k8s.io/v1", "networking.k8.io/v1", 1, "networking.k8.io"],
    [POLICY, "networking.k8s.io/v1", "v1", 1, "apiVersion"],
    [POLICY, /^.*$/s, "apiVersion:networking.k8s.io/v1\nkind:NetworkPolicy", 1, "not a mapping"],
    [POLICY, /^.*$/s, "apiVersion: v1\nkind: List\nitmes: []", 1, "items"],
    [POLICY.replace("networking.k8s.io/v1", "projectcalico.org/v3"), "namespace:", "namspace:", 5, "namspace"],
    [WORKLOAD, "Deployment", "Deploymnet", 2, "Deploymnet"],
    [WORKLOAD, "labels:", "lables:", 7, "lables"],
    [WORKLOAD, "      labels:", "    labels:", 7, "labels"],
    [WORKLOAD, "template:", "tempalte:", 5, "tempalte"],
    [WORKLOAD, "hostNetwork:", "hostnetwork:", 9, "hostnetwork"],
    [WORKLOAD, "true", '"false"', 9, "hostNetwork"],
    [WORKLOAD, "spec:\n  template", "spec:\n  hostNetwork: true\n  template", 5, "hostNetwork"],
    [WORKLOAD, "- ports", "ports", 10, "containers"],
    [WORKLOAD, "80", "http", 11, "containerPort"],
    [SERVICE, "- port", "port", 6, "spec.ports"],
    [SERVICE, "selector:", "selectors:", 5, "selectors"],
    [SERVICE, "{ app: cache }", "{ matchLabels: { app: cache } }", 5, "spec.selector"],
    [SERVICE, "port: 80", "{ port: 80, targetport: 81 }", 7, "targetport"],
  ])("%#: is refused with its file, line and field", async (text, original, replacement, line, field) => {
    const error = await askWhy(writeShopWith({ "a.yaml": text.replace(original, replacement) })).catch(
      (error) => error,
    );
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toContain(`a.yaml:${line}: `);
    expect(error.message).toContain(field);
    expect(error.fix).toBeTruthy();
  });

  it("does not include other kinds, or fields that `why` does not read", async () => {
    const manifests = writeShopWith({
      "a.yaml": WORKLOAD.replace("hostNetwork: true", "hostname: a\n      nodeSelector: {}\n      futureField: 1"),
      "b.json": ["ServiceAccount", "PodTemplate", "Secret"].map((kind) => ({ apiVersion: "v1", kind })),
      "c.json": { apiVersion: "serving.knative.dev/v1", kind: "Service", spec: { ports: 1 } },
    });
    expect(await askWhy(manifests)).toMatchObject({ verdict: "allowed" });
  });

  it("makes the answer uncertain if a policy's namespace looks misspelt", async () => {
    expect(await askWhy(writeShopWith({ "a.yaml": POLICY.replace("shop", "shpo") }))).toMatchObject({
      verdict: "uncertain",
      uncertainties: [expect.stringContaining("shpo/deny")],
    });
  });

  it("is noted if it selects no pod", async () => {
    const { notes } = await askWhy(writeShopWith({ "a.yaml": POLICY.replace("app: web", "app: wbe") }));
    expect(notes).toEqual(["NetworkPolicy shop/deny selects no pod."]);
  });
});

describe("a policy that is not read", () => {
  const indentedPolicy = POLICY.replace(/^(?=.)/gm, "  ");
  const policyItem = `-${indentedPolicy.slice(1)}`;

  it.each([
    "NAME   POD-SELECTOR   AGE\ndeny   <none>   3d",
    "Error from server (Forbidden): networkpolicies is forbidden",
    "404: Not Found",
    "apiVersion: ENC[AES256_GCM,data:a]\nkind: ENC[AES256_GCM,data:b]\nsops: {}",
    "<html>Not Found</html>",
    "$ANSIBLE_VAULT;1.1;AES256\n6162",
    '{{ include "common.policy" . }}',
    '{"apiVersion":"v1","kind":"Status","metadata":{},"status":"Failure"}',
    "apiVersion: v1\nkind: List\nitems: [deny.yaml]",
    `apiVersion: v1\nkind: List\nmetadata: { name: a }\nitmes:\n${policyItem}`,
    `apiVersion: v1\nkind: Lsit\nitem:\n${policyItem}`,
    POLICY.replace("app: web", "app: null"),
    POLICY + POLICY,
    `${POLICY}  policyTypes: [Ingress]`,
    WORKLOAD.replace("{ app: cache }", "{ app: cache, app: web }"),
  ])("%#: is refused", async (text) => {
    const error = await askWhy(writeShopWith({ "a.yaml": text })).catch((error) => error);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toMatch(/a\.yaml:\d+: /);
  });

  it.each([
    ["a.ymal", POLICY],
    ["a.yaml.j2", POLICY],
    ["a", POLICY],
    ["a.yaml", POLICY.replace(/^\w/gm, (letter) => letter.toUpperCase())],
    ["a.yaml", `policy:\n${indentedPolicy}`],
    ["a.yaml", `apiVersion: v1\nkind: List\nitems:\nobjects:\n${policyItem}`],
    ["a.yaml", `apiVersion: template.openshift.io/v1\nkind: Template\nobjects:\n${policyItem}`],
    ["a.yaml", POLICY.replace("networking", "network").replace("NetworkPolicy", "NetworkRule")],
  ])("%#: in %s makes the answer uncertain", async (name, text) => {
    expect(await askWhy(writeShopWith({ [name]: text }))).toMatchObject({ verdict: "uncertain" });
  });

  it("is read if its lines end in carriage returns", async () => {
    const manifests = writeShopWith({ "a.yaml": `# Comment\n${POLICY}`.replaceAll("\n", "\r") });
    expect(await askWhy(manifests)).toMatchObject({ verdict: "denied" });
  });

  it("is read on either side of a harmless repeated key", async () => {
    const workload = WORKLOAD.replace("{ app: cache }", "{ app: cache, app: cache }");
    for (const documents of [
      [POLICY, workload],
      [workload, POLICY],
    ])
      expect(await askWhy(writeShopWith({ "a.yaml": documents.join("---\n") }))).toMatchObject({ verdict: "denied" });
  });

  it("is ignored in documentation and backups", async () => {
    const manifests = writeShopWith({ "README.md": POLICY, "a.yaml.bak": POLICY, "a.yaml~": POLICY });
    expect(await askWhy(manifests)).toMatchObject({ verdict: "allowed" });
  });
});

it.each([
  WORKLOAD.replace("{ app: cache }", "{ app: cache, app: cache }"),
  `${WORKLOAD}      securityContext: {}\n      securityContext: { runAsUser: 1 }`,
  ...["generateName: a-", "annotations: { helm.sh/hook: test }, name: a"].map((name) =>
    [WORKLOAD, WORKLOAD.replace("80", "81")].join("---\n").replaceAll("name: cache", name),
  ),
  "apiVersion: example.org/v1\nkind: AllowList\nmetadata: { generateName: a- }\nspec: {}",
  "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nspec: { names: { kind: NetworkPolicy } }",
  "- a\n- b",
  "a: &a { b: *a }",
])("%#: accepts a valid manifest, or another tool's YAML", async (text) => {
  expect(await askWhy(writeShopWith({ "a.yaml": text }))).toMatchObject({ verdict: "allowed" });
});

describe("symbolic links", () => {
  const writeLinks = (links: Record<string, string>): string => {
    const directory = writeShopWith({});
    for (const [name, target] of Object.entries(links)) symlinkSync(target, join(directory, name));
    return directory;
  };

  it("are followed once, and a dangling one that is not a manifest is ignored", async () => {
    const policies = writeShopWith({ "a.yaml": POLICY });
    const manifests = writeLinks({ a: ".", b: ".", self: "self", result: "missing", policies });
    expect(await askWhy(manifests)).toMatchObject({ verdict: "denied" });
  });

  it("are refused if a manifest is missing behind one", async () => {
    await expect(askWhy(writeLinks({ "deny.yaml": "missing" }))).rejects.toThrow("deny.yaml cannot be read");
  });
});

describe("another kind of policy", () => {
  it.each([
    ["policy.networking.k8s.io/v1alpha1", "AdminNetworkPolicy", undefined, "uncertain"],
    ["policy.networking.k8s.io/v1alpha2", "ClusterNetworkPolicy", undefined, "uncertain"],
    ["cilium.io/v2", "CiliumClusterwideNetworkPolicy", "other", "uncertain"],
    ["cilium.io/v2", "CiliumNetworkPolicy", "shop", "uncertain"],
    ["cilium.io/v2", "CiliumNetworkPolcy", "shop", "uncertain"],
    ["k8s.ovn.org/v1", "EgressFirewall", "shop", "uncertain"],
    ["cilium.io/v2", "CiliumNetworkPolicy", "other", "allowed"],
    ["projectcalico.org/v3", "StagedGlobalNetworkPolicy", undefined, "allowed"],
  ])("%s %s in %s: the answer is %s", async (apiVersion, kind, namespace, verdict) => {
    const answer = await askWhy(writeShopWith({ "a.json": { apiVersion, kind, metadata: { name: "a", namespace } } }));
    expect(answer).toMatchObject({ verdict, allowed: verdict === "allowed" });
    expect(formatAnswer(answer)).toMatch(verdict === "allowed" ? /^Allowed/ : new RegExp(`^Uncertain.*${kind}`, "s"));
  });

  const POLICIES_PATH = "/apis/cilium.io/v2/namespaces/shop/ciliumnetworkpolicies";
  it.each([
    [{}, "allowed"],
    [{ [POLICIES_PATH]: { items: [{ metadata: { name: "a", namespace: "shop" } }], metadata: {} } }, "uncertain"],
    [{ [POLICIES_PATH]: 403 }, "uncertain"],
    [{ "/apis/cilium.io/v2": 503 }, "uncertain"],
    [{ "/apis/metrics.k8s.io/v1": 503 }, "allowed"],
    [{ "/apis": 403 }, "uncertain"],
  ])("on a cluster that responds with %j: the answer is %s", async (overrides, verdict) => {
    const buildGroup = (name: string, version: string) => ({
      name,
      versions: [{ groupVersion: `${name}/${version}` }],
    });
    const responses: Record<string, object | number> = {
      "/apis": { groups: [buildGroup("cilium.io", "v2"), buildGroup("metrics.k8s.io", "v1")] },
      "/apis/cilium.io/v2": {
        resources: [{ name: "ciliumnetworkpolicies", kind: "CiliumNetworkPolicy", namespaced: true }],
      },
      "/api/v1/namespaces/shop/pods": {
        items: ["web", "db"].map((name) => ({ metadata: { name, namespace: "shop" } })),
        metadata: {},
      },
      ...overrides,
    };
    const kube = new Kube(async ({ path }) => {
      const response = responses[path.split("?")[0] ?? ""] ?? { items: [], resources: [], metadata: {} };
      return typeof response === "number" ? { status: response, body: "" } : { status: 200, body: response };
    });
    const question = parseQuestion("shop/web", "shop/db", "5432");
    expect(buildAnswer(await loadClusterInventory(kube, question), question).verdict).toBe(verdict);
  });
});

it("names hostNetwork as the reason why no policy applies", async () => {
  const manifests = writeShopWith({ "a.yaml": WORKLOAD });
  expect(formatAnswer(await why({ manifests }, "shop/web", "shop/cache", 80))).toContain(
    "Ingress to shop/cache: open, since NetworkPolicy does not apply to a pod with hostNetwork",
  );
  expect((await why({ manifests }, "shop/cache", "shop/db", 5432)).notes).toContainEqual(
    expect.stringContaining("shop/cache has hostNetwork"),
  );
});
