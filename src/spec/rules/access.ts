import { splitHostPort } from "../../util/address.ts";
import type { Issue, Path } from "../problem.ts";
import type { Spec } from "../schema.ts";
import { listUsedComponents } from "../versions.ts";
import type { Rule } from "./rule.ts";

function* checkKubeconfigMode({ kubernetes: { kubeconfigMode } }: Spec): Iterable<Issue> {
  const mode = Number.parseInt(kubeconfigMode, 8);
  const baseIssue = { path: ["kubernetes", "kubeconfigMode"], fix: 'Use "0600", or "0640" for a group.' };
  if (mode & 0o002) {
    yield {
      ...baseIssue,
      message: `${kubeconfigMode} lets every user rewrite the kubeconfig, which can run commands as root`,
    };
  } else if (mode & 0o004) {
    yield {
      ...baseIssue,
      severity: "warning",
      message: `${kubeconfigMode} makes every user of a control plane an administrator`,
    };
  }
}

function* checkEndpoint({ kubernetes, nodes }: Spec): Iterable<Issue> {
  const { host } = splitHostPort(kubernetes.endpoint ?? "");
  const controlPlanes = nodes.filter(({ roles }) => roles.includes("control-plane"));
  const endpointNode = controlPlanes.find(
    (node) => node.address.toLowerCase() === host || node.internalAddress.includes(host),
  );
  if (!endpointNode || controlPlanes.length === 1) return;
  yield {
    severity: "warning",
    path: ["kubernetes", "endpoint"],
    message: `${host} is ${endpointNode.name} itself, so every node loses the API when that one host stops`,
    fix: "Name a load balancer, or leave endpoint out so that each node balances over all control planes.",
  };
}

function* checkCredentials({ artifacts, registries, addons }: Spec): Iterable<Issue> {
  const logins: { path: Path; username?: string; password?: unknown }[] = [
    ...(["registry", "proxy"] as const).map((key) => ({ path: ["artifacts", key], ...artifacts[key] })),
    ...Object.entries(registries).map(([host, login]) => ({ path: ["registries", host], ...login })),
    ...addons.map(({ username, password }, index) => ({ path: ["addons", index], username, password })),
  ];
  for (const { path, username, password } of logins) {
    if (Boolean(username) === Boolean(password)) continue;
    const [present, missing] = username ? ["username", "password"] : ["password", "username"];
    yield {
      path,
      message: `there is a ${present} but no ${missing}`,
      fix: "Give both or neither.",
      uses: [[...path, missing]],
    };
  }
  const host = artifacts.registry?.host.split("/")[0];
  if (host && artifacts.registry?.username && registries[host]?.username) {
    yield { path: ["registries", host], message: `artifacts.registry has a login for ${host} too`, fix: "Keep one." };
  }
}

/** Docker Hub's limit for one IPv4 address or IPv6 /64. */
const MAX_ANONYMOUS_PULLS = 100;

function* checkDockerHubLimit(spec: Spec): Iterable<Issue> {
  const { artifacts, registries, nodes } = spec;
  const dockerHub = registries["docker.io"];
  if (artifacts.bundle || artifacts.registry || dockerHub?.username || dockerHub?.mirrors?.length) return;
  const dockerHubComponents = listUsedComponents(spec).filter((name) =>
    ["haproxy", "traefik", "kubeRouter"].includes(name),
  );
  const pullCount = nodes.length * (dockerHubComponents.length + (artifacts.images.probe ? 0 : 1));
  if (pullCount <= MAX_ANONYMOUS_PULLS) return;
  yield {
    severity: "warning",
    path: ["nodes"],
    message: `${nodes.length} nodes make up to ${pullCount} pulls from Docker Hub, which allows ${MAX_ANONYMOUS_PULLS} in 6 hours from one address without a login`,
    fix: "If they share an address, give a login under registries.docker.io, or use artifacts.registry or artifacts.bundle.",
    uses: [["artifacts"], ["registries"]],
  };
}

export const accessRules: Rule[] = [checkKubeconfigMode, checkEndpoint, checkCredentials, checkDockerHubLimit];
