import type { V1Container, V1PodSpec } from "@kubernetes/client-node";
import { toMirroredImage } from "../../artifacts/catalog.ts";
import type { Spec } from "../../spec/index.ts";
import type { KubeObject } from "../../util/kube-object.ts";
import { toEnvVars } from "../plugins/parts.ts";

export const ON_WINDOWS = { "kubernetes.io/os": "windows" };

/** Contains no executables: a HostProcess container uses the host's. */
const EMPTY_IMAGE = "mcr.microsoft.com/oss/kubernetes/windows-host-process-containers-base-image:v1.0.0";

/** Runs a host executable as a pod, which provides restarts, logs and automatic credential renewal. */
export function buildHostProcessContainer(spec: Spec, name: string, command: string[]): V1Container {
  const env = toEnvVars({ NODE_NAME: { field: "spec.nodeName" }, NODE_IP: { field: "status.hostIP" } });
  return { name, image: toMirroredImage(spec, EMPTY_IMAGE), command, env };
}

export function buildWindowsDaemonSet(name: string, namespace: string, pod: V1PodSpec): KubeObject {
  const labels = { "k8s-app": name };
  const spec: V1PodSpec = {
    os: { name: "windows" },
    nodeSelector: ON_WINDOWS,
    tolerations: [{ operator: "Exists" }],
    priorityClassName: "system-node-critical",
    hostNetwork: true,
    securityContext: { windowsOptions: { hostProcess: true, runAsUserName: "NT AUTHORITY\\SYSTEM" } },
    ...pod,
  };
  return {
    apiVersion: "apps/v1",
    kind: "DaemonSet",
    metadata: { name, namespace, labels },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  };
}
