/** Rules for imported flags that would stop or weaken a component as Hawser runs it. */
import { findApiServerConflict } from "../spec/rules/breaking-overrides.ts";
import { findRegistrationField, isOwnedFlag } from "../spec/rules/overrides.ts";
import type { Draft } from "./draft.ts";
import type { Setting } from "./setting.ts";

export type ComponentName = "apiServer" | "controllerManager" | "scheduler" | "etcd" | "kubelet" | "kubeProxy";

/** A component fails to start with any of these flags. */
const REMOVED = [
  /^(logtostderr|alsologtostderr|stderrthreshold|log-(dir|file.*)|experimental-.*)$/,
  /^(insecure-(bind-address|port)|service-account-api-audiences|admission-control|kubelet-https|enable-swagger-ui)$/,
  /^(target-ram-mb|repair-malformed-updates|master-service-namespace)$/,
  /^(pod-eviction-timeout|enable-taint-manager|horizontal-pod-autoscaler-(use-rest-clients|(up|down)scale-delay))$/,
  /^(network-plugin.*|cni-.*-dir|container-runtime|docker.*|image-pull-progress-deadline|pod-infra-container-image)$/,
  /^(allow-privileged|cadvisor-port|non-masquerade-cidr|keep-terminated-pod-volumes|iptables-(drop|masquerade)-bit)$/,
];
const REMOVED_ADMISSION = ["PodSecurityPolicy", "SecurityContextDeny", "PersistentVolumeLabel", "PodPreset"];

export function findFlagSkipReason(
  draft: Draft,
  component: ComponentName,
  name: string,
  text: string,
): string | undefined {
  if (!/^[a-z][a-z\d-]*$/.test(name)) return "the flag name is invalid";
  if (isOwnedFlag(name)) return "Hawser sets this flag, since the rest of the cluster has to agree with it";
  if (REMOVED.some((pattern) => pattern.test(name))) return "Kubernetes no longer takes this flag";
  if (name === "address" && component !== "kubelet") return "Kubernetes no longer takes this flag; see bind-address";
  const isPath = /^["']?(unix:\/\/)?\/./.test(text) || (/-(file|dir|path)$/.test(name) && text.length > 1);
  if (isPath && !name.endsWith("-cgroups")) {
    return "the flag refers to a file on the old hosts; list the file under hosts.files, then add the flag under overrides";
  }
  if (findRegistrationField(name)) {
    return "a flag would apply to every node; set labels and taints per node";
  }
  if (name === "feature-gates" && findGateSkipReason(draft)) return findGateSkipReason(draft);
  const conflict = component === "apiServer" && findApiServerConflict(name, text);
  if (conflict) return conflict;
  if (name === "cgroup-driver" && text !== "systemd") return "Hawser's containerd uses systemd, and the two must agree";
  if (component === "kubeProxy") return "kube-proxy is configured by a file; set it under overrides.kubeProxy";
  return listensOnOneAddress(component, name, text)
    ? "each host listens on its own address, and a flag applies to all hosts"
    : undefined;
}

export function findGateSkipReason(draft: Draft): string | undefined {
  if (draft.value("kubernetes.version")) return undefined;
  return "the cluster gets another Kubernetes release, and a gate that it no longer has would stop it";
}

function listensOnOneAddress(component: ComponentName, name: string, text: string): boolean {
  if (!/^((bind-)?address|listen-(client|peer|metrics)-urls)$/.test(name)) return false;
  const hosts = text.split(",").map((url) => url.replace(/^https?:\/\/\[?(.*?)\]?:\d+$/, "$1"));
  // Only these endpoints have no clients on other hosts.
  const isLocal = component === "scheduler" || component === "controllerManager" || name === "listen-metrics-urls";
  const portableHosts = ["0.0.0.0", "::", ...(isLocal ? ["127.0.0.1", "::1", "localhost"] : [])];
  return !hosts.every((host) => portableHosts.includes(host));
}

/** These flags replace kubeadm's default lists, without which kubelets have excessive permissions or none. */
export function adaptFlagValue(name: string, text: string, setting: Setting): string {
  const items = text.split(",").map((item) => item.trim());
  if (name === "authorization-mode" && items.includes("RBAC") && !items.includes("Node")) {
    setting.note("Node is added, since kubeadm's kubelets get their permissions from it");
    return ["Node", ...items].join(",");
  }
  if (name !== "enable-admission-plugins") return text;
  for (const plugin of items.filter((item) => REMOVED_ADMISSION.includes(item))) {
    setting.note(`${plugin} is omitted: Kubernetes has removed it`);
  }
  return [...new Set(["NodeRestriction", ...items])]
    .filter((item) => item && !REMOVED_ADMISSION.includes(item))
    .join(",");
}
