import type { Problem } from "./problem.ts";

/** By the type of the Node's condition. */
export const PRESSURE_FIXES: Record<string, string> = {
  DiskPressure: "Free space or inodes on the filesystems of the kubelet and the container runtime",
  MemoryPressure: "Free memory there, or set memory limits on its pods",
  PIDPressure: "Stop the workload that leaks processes there, or set the kubelet's podPidsLimit",
};

/** Such a Node stays Ready, and rejects the probe pods, which alone would only skip its probes. */
export const findPressureProblems = (pressures: string[] = []): Problem[] =>
  pressures.map((condition) => ({
    cause: "node-pressure",
    message: `the Node has the condition ${condition}, so the kubelet evicts pods and rejects new ones`,
    fix: `${PRESSURE_FIXES[condition]}. The condition clears 5 minutes after the kubelet's eviction threshold is no longer met.`,
  }));
