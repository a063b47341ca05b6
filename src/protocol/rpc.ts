/** The line with which the agent announces that frames follow. */
export const READY = "hawser: ready";

/** The agent exits, which releases the lock, when it has received nothing for this duration. */
export const LEASE_MS = 45_000;
export const HEARTBEAT_MS = 10_000;
/** The agent responds to each heartbeat unless file I/O blocks it. This allows for a slow disk. */
export const MAX_MISSED_HEARTBEATS = 30;

export interface Call {
  id: number;
  operation: string;
  input: unknown;
}

export interface Reply {
  id: number;
  result?: unknown;
  error?: { message: string; fix?: string };
  /** A debug message of the agent, which responds to no call. */
  debug?: string;
}

/** An artifact's name in a host's cache. */
export function getCacheName({ name, version }: { name: string; version: string }): string {
  return `${name}-${version}`;
}

/** The static pods of a control plane, in the order in which they start. */
export const COMPONENTS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"] as const;
export type ComponentName = (typeof COMPONENTS)[number];
export const CONTROLLERS: readonly ComponentName[] = COMPONENTS.slice(2);

/** The timeout after which a firewall change is rolled back unless a new SSH login confirms it. */
export const FIREWALL_ROLLBACK_SECONDS = 45;

/** The API server accepts every value of this flag, and signs with the first. */
export const ISSUER_FLAG = "service-account-issuer";
