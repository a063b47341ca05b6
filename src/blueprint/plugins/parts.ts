/** Helpers shared by the plugins that run as pods. */
import type { V1EnvVar, V1Volume } from "@kubernetes/client-node";
import { createPortFlow, type Flow } from "../../firewall/flow.ts";
import type { NetworkSpec, Spec } from "../../spec/index.ts";
import { type Family, getFamily, splitHostPort } from "../../util/address.ts";
import { HawserError } from "../../util/errors.ts";
import type { KubeObject } from "../../util/kube-object.ts";
import { getApiEndpoint } from "../endpoint.ts";
import type { Release } from "../release.ts";

/** A plugin's block of settings, which a valid spec has whenever that plugin is chosen. */
export function requireSettings<T>(settings: T | undefined): T {
  if (settings === undefined) throw new HawserError("The network plugin's settings are missing from the spec.");
  return settings;
}

export function getPodRange({ podCidrs }: NetworkSpec, family: Family): string | undefined {
  return podCidrs.find((cidr) => getFamily(cidr) === family);
}

export function createNodeFlow(protocol: "tcp" | "udp", port: number, name: string, why = "pod traffic"): Flow {
  return createPortFlow(protocol, port, { name, from: ["nodes"], to: "nodes", why });
}

/** WireGuard as flannel and Calico run it: IPv4 on one port, and IPv6 on the next. */
export function listWireguardFlows(network: NetworkSpec, port: number): Flow[] {
  return [
    ...(getPodRange(network, 4) ? [createNodeFlow("udp", port, "wireguard")] : []),
    ...(getPodRange(network, 6) ? [createNodeFlow("udp", port + 1, "wireguard-v6")] : []),
  ];
}

/** Scalars become literal values, and `{ field }` a downward API `fieldRef`. */
export function toEnvVars(variables: Record<string, string | number | boolean | { field: string }>): V1EnvVar[] {
  return Object.entries(variables).map(([name, value]) =>
    typeof value === "object"
      ? { name, valueFrom: { fieldRef: { apiVersion: "v1", fieldPath: value.field } } }
      : { name, value: String(value) },
  );
}

/** Connects a hostNetwork pod to the API without kube-proxy, which may not be running yet. */
export function buildDirectApiEnvironment(spec: Spec): {
  KUBERNETES_SERVICE_HOST: string;
  KUBERNETES_SERVICE_PORT: string;
} {
  const { host, port = "" } = splitHostPort(getApiEndpoint(spec));
  return { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port };
}

export function buildHostVolume(name: string, path: string, type?: string): V1Volume {
  return { name, hostPath: { path, ...(type && { type }) } };
}

/** Builds a namespace with the privileged Pod Security level. */
export function buildPrivilegedNamespace(name: string): KubeObject {
  const labels = Object.fromEntries(
    ["enforce", "audit", "warn"].map((mode) => [`pod-security.kubernetes.io/${mode}`, "privileged"]),
  );
  return { apiVersion: "v1", kind: "Namespace", metadata: { name, labels } };
}

export function getGithubSource(spec: Spec, path: string): string {
  return `${spec.artifacts.mirrors.github ?? "https://github.com"}/${path}`;
}

export function buildPluginRelease(release: Pick<Release, "name" | "source" | "patches"> & Partial<Release>): Release {
  return { namespace: "kube-system", values: {}, valuesFiles: [], mirrorImages: true, essential: true, ...release };
}
