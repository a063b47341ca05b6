import { uniq } from "es-toolkit";
import type { Attempt } from "../agent/probe/attempt.ts";
import type { Host } from "../agent/rpc/client.ts";
import { isAddress } from "../util/address.ts";
import { getErrorMessage } from "../util/errors.ts";
import { withTimeout } from "../util/wait.ts";
import { SYSCTL_KEYS } from "./diagnosis/kernel.ts";
import { groupValues } from "./group.ts";
import { type CheckedNode, NO_HOST_ACCESS, type Probe, type ProbeKind, type Result } from "./types.ts";

/** The reachable agents, by node name. */
export type Hosts = ReadonlyMap<string, Pick<Host, "call">>;

const HEALTH_TIMEOUT_SECONDS = 30;
const MAX_DIVERSION_LOOKUP_COUNT = 6;

/** Returns `nodes`, each with its host's current health. */
export function addHealth(hosts: Hosts, nodes: CheckedNode[]): Promise<CheckedNode[]> {
  return Promise.all(
    nodes.map(async (node): Promise<CheckedNode> => {
      const host = hosts.get(node.name);
      if (!host || node.absent) return node;
      return withTimeout("the inspection", HEALTH_TIMEOUT_SECONDS, host.call("inspectHealth")).then(
        (health) => ({ ...node, health, healthFailure: undefined }),
        (error) => ({ ...node, healthFailure: getErrorMessage(error) }),
      );
    }),
  );
}

/** Runs TCP and DNS probes from their hosts: one round trip each, and one timeout for all. */
export async function attemptFromHosts(hosts: Hosts, probes: Probe[], timeoutSeconds: number): Promise<Result[]> {
  const results = [...groupValues(probes, ({ from }) => from)].map(async ([name, hostProbes]): Promise<Result[]> => {
    const host = hosts.get(name);
    if (!host) return hostProbes.map((probe) => ({ ...probe, status: "skipped", detail: NO_HOST_ACCESS }));
    const reasons = await host
      .call("attempt", { attempts: hostProbes.map(toAttempt), timeoutSeconds })
      .catch((error) => hostProbes.map(() => getErrorMessage(error)));
    return hostProbes.map((probe, index) => {
      const detail = reasons[index];
      return detail === null ? { ...probe, status: "passed" } : { ...probe, status: "failed", detail };
    });
  });
  return (await Promise.all(results)).flat();
}

/** The service proxy rejects connections to a Service without backends, which shows that the proxy works. */
const ATTEMPT_METHODS: Partial<Record<ProbeKind, Attempt["method"]>> = {
  dns: "resolve",
  tunnel: "reach",
  service: "reach",
};

function toAttempt({ kind, address, port, name }: Probe): Attempt {
  return { method: ATTEMPT_METHODS[kind] ?? "connect", address, port, name };
}

/** Returns `nodes`, each with its host's inspection of itself and of the paths probed from it. */
export function inspectHosts(hosts: Hosts, nodes: CheckedNode[], results: Result[]): Promise<CheckedNode[]> {
  const sent = groupValues(results, ({ from }) => from);
  const listAddresses = (name: string, isMatch: (result: Result) => boolean): string[] =>
    uniq((sent.get(name) ?? []).filter(isMatch).map(({ address }) => address)).filter(isAddress);
  return Promise.all(
    nodes.map(async (node): Promise<CheckedNode> => {
      const host = hosts.get(node.name);
      if (!host || node.absent) return node;
      const listUnreachable = (...kinds: ProbeKind[]): string[] =>
        listAddresses(node.name, ({ kind, status }) => status === "failed" && kinds.includes(kind));
      const [peers, pods] = [listUnreachable("flow"), listUnreachable("pod", "host-to-pod", "tunnel")];
      const requestTime = Date.now();
      try {
        const [clock, inspection] = await Promise.all([
          host.call("clock").then((time) => ({ minOffsetMs: time - Date.now(), maxOffsetMs: time - requestTime })),
          host.call("inspect", {
            link: node.link?.name,
            sysctls: SYSCTL_KEYS,
            peers: listAddresses(node.name, ({ flow }) => flow !== undefined),
            pods,
            unreachable: [...peers.slice(0, MAX_DIVERSION_LOOKUP_COUNT), ...pods.slice(0, MAX_DIVERSION_LOOKUP_COUNT)],
            podAddress: node.pods && "addresses" in node.pods ? node.pods.clientAddresses[0] : undefined,
            table: Boolean(node.unprovisioned),
          }),
        ]);
        return { ...node, clock, inspection };
      } catch (error) {
        return { ...node, absent: { cause: "host-unreachable", reason: getErrorMessage(error) } };
      }
    }),
  );
}
