import { isSecretReference } from "../override-secrets.ts";
import type { Issue, Path } from "../problem.ts";
import type { Spec } from "../schema.ts";
import type { Rule } from "./rule.ts";

/** Placeholder for a setting that no field controls: the value is the same in every cluster. */
const FIXED = "";
const KUBEADM = ["overrides", "kubeadm", "clusterConfiguration"];
export const CRI = ["overrides", "containerd", "plugins", "io.containerd.grpc.v1.cri"];

function prefixPaths(parent: Path, owners: Record<string, string>): [Path, string][] {
  return Object.entries(owners).map(([keys, owner]) => [[...parent, ...keys.split(".")], owner]);
}

/** Settings that other parts of the cluster must agree with, and the field that sets all of them. */
const OWNED_SETTINGS = [
  ...prefixPaths(KUBEADM, {
    apiVersion: FIXED,
    kind: FIXED,
    certificatesDir: FIXED,
    networking: "network.podCidrs, network.serviceCidrs or dns.domain",
    controlPlaneEndpoint: "kubernetes.endpoint",
    kubernetesVersion: "kubernetes.version",
    clusterName: "name",
    imageRepository: "artifacts.registry",
    dns: "dns or artifacts.images.coredns",
    "apiServer.certSANs": "kubernetes.sans",
    "etcd.external": "nodes[].roles: etcd runs on every control plane",
    "etcd.local.dataDir": FIXED,
    "etcd.local.imageRepository": "artifacts.images.etcd",
    "etcd.local.imageTag": "artifacts.images.etcd",
  }),
  ...prefixPaths(["overrides", "kubelet"], {
    apiVersion: FIXED,
    kind: FIXED,
    clusterDNS: "dns.address",
    clusterDomain: "dns.domain",
    podCIDR: "nodes[].index",
    port: FIXED,
    healthzPort: FIXED,
    staticPodPath: FIXED,
  }),
  ...prefixPaths(["overrides", "kubeProxy"], {
    apiVersion: FIXED,
    kind: FIXED,
    clusterCIDR: "network.podCidrs",
    mode: "network.kubeProxy",
    hostnameOverride: "nodes[].name",
  }),
  ...prefixPaths(CRI, { sandbox_image: "artifacts.images.pause" }),
];

const OWNED_FLAGS: [RegExp, string][] = [
  [/^service-cluster-ip-range$/, "network.serviceCidrs"],
  [/^(cluster-cidr|allocate-node-cidrs)$/, "network.podCidrs"],
  [/^node-cidr-mask-size/, "network.nodePrefix"],
  [/^service-node-port-range$/, "network.nodePortRange"],
  [/^(node-ip|advertise-address|initial-advertise-peer-urls|advertise-client-urls)$/, "nodes[].internalAddress"],
  [/^(hostname-override|name)$/, "nodes[].name"],
  [/^(initial-cluster.*|etcd-servers)$/, "nodes[].roles: etcd runs on every control plane"],
  [/^cluster-dns$/, "dns.address"],
  [/^cluster-domain$/, "dns.domain"],
  [/^cluster-name$/, "name"],
  [/^cloud-provider$/, "kubernetes.cloudProvider"],
  [/^pod-cidr$/, "nodes[].index"],
  [/^(secure-port|port|healthz-port|data-dir|force-new-cluster)$/, FIXED],
];

/** The kubelet reads these only when it registers its Node, and Hawser registers the Node itself. */
const REGISTRATION_SETTINGS: [Path, string][] = prefixPaths(["overrides", "kubelet"], {
  providerID: "nodes[].providerId",
  registerWithTaints: "nodes[].taints",
});
const REGISTRATION_FLAGS: Record<string, string> = {
  "node-labels": "nodes[].labels",
  "register-with-taints": "nodes[].taints",
  "provider-id": "nodes[].providerId",
};

/** Another certificate would lack the names by which nodes reach the API server. */
const SERVING_CERTIFICATE: [RegExp, string] = [
  /^tls-(cert|private-key)-file$/,
  "kubernetes.sans, or tls-sni-cert-key for a certificate of your own",
];

const EXTRA_ARGS = ["apiServer", "controllerManager", "scheduler", "etcd.local"].map((component) => [
  ...KUBEADM,
  ...component.split("."),
  "extraArgs",
]);

function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function getValueAt(spec: Spec, path: Path): unknown {
  return path.reduce<unknown>((value, key) => (isMapping(value) ? value[key] : undefined), spec);
}

function createOwnedIssue(path: Path, name: unknown, owner: string): Issue {
  const message = `${name} cannot be overridden, because the rest of the cluster has to agree with it`;
  return { path, message, fix: owner === FIXED ? "Remove it; Hawser sets it." : `Remove it and use ${owner}.` };
}

function checkOwnedFlag(path: Path, name: string, owners = OWNED_FLAGS): Issue[] {
  // Kubernetes components accept underscores for hyphens.
  const flag = name.replace(/^-+|=.*/g, "").replaceAll("_", "-");
  return owners.filter(([pattern]) => pattern.test(flag)).map(([, owner]) => createOwnedIssue(path, flag, owner));
}

export function isOwnedFlag(name: string): boolean {
  return checkOwnedFlag([], name, [...OWNED_FLAGS, SERVING_CERTIFICATE]).length > 0;
}

export function isOwnedSetting(path: Path): boolean {
  return [...OWNED_SETTINGS, ...REGISTRATION_SETTINGS].some(([ownedPath]) => ownedPath.join() === path.join());
}

/** The field that replaces a kubelet flag which would have no effect. */
export function findRegistrationField(flag: string): string | undefined {
  return REGISTRATION_FLAGS[flag.replaceAll("_", "-")];
}

function* checkSettings(spec: Spec): Iterable<Issue> {
  for (const [path, owner] of OWNED_SETTINGS) {
    if (getValueAt(spec, path) !== undefined) yield createOwnedIssue(path, path.at(-1), owner);
  }
  // Anything but a mapping at these paths would replace the settings inside it.
  for (const keys of ["apiServer", "controllerManager", "scheduler", "etcd", "etcd.local"]) {
    const path = [...KUBEADM, ...keys.split(".")];
    const value = getValueAt(spec, path);
    if (value !== undefined && !isMapping(value))
      yield { path, message: "expected a mapping", fix: "Fill it in or remove it." };
  }
}

function* checkFlags(spec: Spec): Iterable<Issue> {
  for (const name of Object.keys(spec.overrides.kubeletArgs))
    yield* checkOwnedFlag(["overrides", "kubeletArgs", name], name);
  const fix = 'Write each as { name: event-ttl, value: "2h" }, with numbers and booleans in quotes.';
  for (const path of EXTRA_ARGS) {
    const args = getValueAt(spec, path);
    if (args === undefined) continue;
    if (!Array.isArray(args)) {
      yield { path, message: "kubeadm's v1beta4 takes extraArgs as a list", fix };
      continue;
    }
    for (const [index, arg] of args.entries()) {
      const { name, value } = isMapping(arg) ? arg : { name: undefined, value: undefined };
      const owners = path.includes("apiServer") ? [...OWNED_FLAGS, SERVING_CERTIFICATE] : OWNED_FLAGS;
      const issues = typeof name === "string" ? checkOwnedFlag([...path, index], name, owners) : [];
      yield* issues;
      if (
        issues.length === 0 &&
        (typeof name !== "string" || !(typeof value === "string" || isSecretReference(value)))
      ) {
        yield { path: [...path, index], message: "kubeadm needs a name and a value, both as text", fix };
      }
    }
  }
}

function* checkRegistrationSettings(spec: Spec): Iterable<Issue> {
  const flags = Object.keys(spec.overrides.kubeletArgs).map((name): [Path, string | undefined] => [
    ["overrides", "kubeletArgs", name],
    findRegistrationField(name),
  ]);
  for (const [path, owner] of [...REGISTRATION_SETTINGS, ...flags]) {
    if (!owner || getValueAt(spec, path) === undefined) continue;
    const message = `${path.at(-1)} has no effect, because Hawser registers each Node instead of the kubelet`;
    yield { path, message, fix: `Remove it and use ${owner}.` };
  }
}

function* checkContainerd(spec: Spec): Iterable<Issue> {
  const path = ["overrides", "containerd"];
  if ((spec.overrides.containerd.version ?? 2) !== 2) {
    const fix = "Use the keys of version 2, which containerd 1 and 2 both read.";
    yield { path: [...path, "version"], message: "Hawser writes version 2 of config.toml", fix };
  }
  for (const [leafPath, value] of listLeaves(spec.overrides.containerd, path)) {
    if (value === null)
      yield { path: leafPath, message: "TOML has no empty value", fix: 'Write "" or {}, or remove the key.' };
    else if (
      !isSecretReference(value) &&
      leafPath.includes("registry") &&
      /^(password|auth|identitytoken)$/.test(String(leafPath.at(-1)))
    ) {
      const message = "a secret is not written in this file, which is stored on hosts and shown in plans";
      yield { path: leafPath, message, fix: "Use registries, or write { env: NAME }." };
    }
  }
}

export function* listLeaves(value: unknown, path: Path): Iterable<[Path, unknown]> {
  if (typeof value !== "object" || value === null || isSecretReference(value)) yield [path, value];
  else {
    const entries = Array.isArray(value) ? value.entries() : Object.entries(value);
    for (const [key, item] of entries) yield* listLeaves(item, [...path, key]);
  }
}

export const overrideRules: Rule[] = [checkSettings, checkFlags, checkRegistrationSettings, checkContainerd];
