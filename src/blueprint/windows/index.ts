import { isWindows, parseTaint, type Spec } from "../../spec/index.ts";
import { SYSTEM_NAMESPACE } from "../objects.ts";
import { getPlugin } from "../plugins/index.ts";
import type { Component, Context, WindowsNode, WindowsWorker } from "../types.ts";
import { buildHostProcessContainer, buildWindowsDaemonSet, ON_WINDOWS } from "./host-process.ts";
import { WINDOWS } from "./paths.ts";
import { buildWindowsWorker } from "./worker.ts";

/** Few Linux workloads select an operating system, so a taint is needed to keep them off Windows nodes. */
const TAINT = "os=windows:NoSchedule";

export function buildWindowsNodes(spec: Spec, subnets: Map<string, string[]>): WindowsNode[] {
  const isOsTaint = (taint: string): boolean => /^os(=.*)?:NoSchedule$/.test(taint);
  return spec.nodes.filter(isWindows).map((node) => ({
    ...node,
    controlPlane: false,
    primaryAddress: node.internalAddress[0] ?? node.address,
    podCidrs: subnets.get(node.name) ?? [],
    labels: { ...node.labels, ...ON_WINDOWS },
    taints: node.taints.some(isOsTaint) ? node.taints : [TAINT, ...node.taints],
    facts: { arch: "amd64", addresses: node.internalAddress },
  }));
}

export function buildWindowsWorkers(context: Context): WindowsWorker[] {
  const network = getPlugin(context.spec).windows;
  return network ? context.windows.map((node) => buildWindowsWorker(context, node, network.host(context, node))) : [];
}

export const windows: Component = {
  objects(context) {
    const { spec } = context;
    if (context.windows.length === 0) return [];
    const { key, effect } = parseTaint(TAINT);
    const script = ["powershell.exe", "-NoProfile", "-ExecutionPolicy", "Bypass", "-File", WINDOWS.kubeProxyScript];
    return [
      {
        apiVersion: "node.k8s.io/v1",
        kind: "RuntimeClass",
        metadata: { name: "windows" },
        handler: "runhcs-wcow-process",
        scheduling: { nodeSelector: ON_WINDOWS, tolerations: [{ key, operator: "Exists", effect }] },
      },
      buildWindowsDaemonSet("kube-proxy-windows", SYSTEM_NAMESPACE, {
        serviceAccountName: "kube-proxy",
        containers: [buildHostProcessContainer(spec, "kube-proxy", script)],
      }),
      ...(getPlugin(spec).windows?.objects(context) ?? []),
    ];
  },
};
