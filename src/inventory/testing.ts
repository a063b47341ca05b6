import type { HostState } from "../agent/rpc/handlers/observe.ts";
import { type HostRecord, RECORD_FORMAT } from "../state/host-record.ts";
import { formatError } from "../util/errors.ts";
import { createEmptyControlPlaneState } from "./empty-state.ts";

const AMPLE_FREE_BYTES = new Proxy({}, { get: () => 2 ** 40 });

/** Returns the state of an unprovisioned host, with `parts` overridden. */
export function createHostState(parts: Partial<HostState> = {}): HostState {
  const emptyLists = { executables: [], modules: [], cached: [], images: [], units: [] };
  return {
    machine: {
      architecture: "x86_64",
      systemd: true,
      kernel: "6.12.0",
      cgroupV1: false,
      cpus: 2,
      memoryBytes: 2 ** 32,
      links: [{ name: "eth0", mtu: 1500, addresses: ["198.51.100.11/24"] }],
      defaultLink: "eth0",
      resolvConf: "/etc/resolv.conf",
      loopbackResolver: false,
      freeBytes: AMPLE_FREE_BYTES,
    },
    installed: { ...emptyLists, agent: false, sysctls: {}, files: {}, artifacts: {} },
    activeUnits: [],
    controlPlane: createEmptyControlPlaneState(),
    ...parts,
  };
}

export function createHostRecord(parts: Partial<HostRecord> = {}): HostRecord {
  return {
    format: RECORD_FORMAT,
    ...{ programs: [], modules: [], sysctls: [], units: [], folders: [], pending: [], files: {}, artifacts: {} },
    leftovers: { links: [], tables: [], chains: [], paths: [] },
    before: { containerd: false, tables: [] },
    ...parts,
  };
}

/** Returns the formatted error that `attempt` throws, or undefined if it succeeds. */
export function captureFailure(attempt: () => unknown): string | undefined {
  try {
    attempt();
    return undefined;
  } catch (error) {
    return formatError(error);
  }
}
