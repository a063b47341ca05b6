/** Repeats failed probes while their hosts trace the packets. */
import { randomInt } from "node:crypto";
import { uniq, uniqBy } from "es-toolkit";
import { matchesPacket, type PacketSelector } from "../protocol/trace.ts";
import { getFamily, isAddress } from "../util/address.ts";
import { getErrorMessage } from "../util/errors.ts";
import { groupValues } from "./group.ts";
import type { Hosts } from "./hosts.ts";
import { POD_PORTS } from "./pods/workload.ts";
import type { CheckedNode, Probe, Result, Skip } from "./types.ts";

/** By host and kind of probe. One rule accounts for many failures, so a sample suffices. */
const MAX_TRACED_PROBE_COUNT = 6;

/** Each selector has an address of the check's own or of a node, so that no drop of other traffic is attributed to it. */
function listSelectors(probe: Probe, source: CheckedNode | undefined): PacketSelector[] {
  const { kind, protocol, address: server, port, size } = probe;
  if (!isAddress(server) || kind === "deny") return [];
  const findAddress = (addresses: string[] = []): string | undefined =>
    addresses.find((address) => getFamily(address) === getFamily(server));
  const host = findAddress(source?.addresses);
  const pod = findAddress(source?.pods && "addresses" in source.pods ? source.pods.clientAddresses : []);
  const selectFrom = (client: string | undefined, fields: Partial<PacketSelector> = {}): PacketSelector[] =>
    client ? [{ protocol, port, client, ...fields }] : [];
  switch (kind) {
    case "flow":
    case "mtu":
      return selectFrom(host, { server, minBytes: size });
    case "pod":
    case "large":
    case "dns-server":
      return selectFrom(pod, { server });
    case "host-to-pod":
    case "api-to-pod":
      return [{ protocol, server, port }];
    case "node-port":
      return [{ protocol, server, port }, ...selectFrom(host, { port: POD_PORTS.open })];
    // The DNS pod's own query to its upstream server is traced too.
    case "dns-external":
      return [...selectFrom(pod), ...selectFrom(probe.to && server)];
    // The destination of the others is rewritten on the way.
    default:
      return selectFrom(pod);
  }
}

/** Calls `runProbes` while the hosts at both ends trace `failures`. A probe that fails again gets its `drop`, if any. */
export async function withTracing(
  { hosts, nodes }: { hosts: Hosts; nodes: CheckedNode[] },
  failures: Probe[],
  runProbes: () => Promise<Result[]>,
): Promise<{ results: Result[]; skipped: Skip[] }> {
  const run = randomInt(2 ** 31);
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const getSelectors = (probe: Probe): PacketSelector[] => listSelectors(probe, byName.get(probe.from));
  const listEndpoints = ({ from, to = from }: Probe): string[] => uniq([from, to]);
  const errors: { name: string; reason: string }[] = [];
  const recordError = (name: string) => (error: unknown) => void errors.push({ name, reason: getErrorMessage(error) });

  const assignments = failures.flatMap((probe) => listEndpoints(probe).map((name) => ({ name, probe })));
  const starts = [...groupValues(assignments, ({ name }) => name)].map(async ([name, group]) => {
    const samples = [
      ...groupValues(group, ({ probe }) => `${probe.kind} ${probe.flow} ${probe.from === name}`).values(),
    ];
    const selectors = samples.flatMap((sample) =>
      sample.slice(0, MAX_TRACED_PROBE_COUNT).flatMap(({ probe }) => getSelectors(probe)),
    );
    const host = selectors.length > 0 ? hosts.get(name) : undefined;
    await host
      ?.call("startTrace", { run, selectors: uniqBy(selectors, (selector) => JSON.stringify(selector)) })
      .catch(recordError(name));
    return host ? [{ name, host }] : [];
  });
  const tracers = (await Promise.all(starts)).flat();
  const outcome = runProbes();
  await outcome.catch(() => {});
  const traces = tracers.map(
    async ({ name, host }) => [name, (await host.call("endTrace", { run }).catch(recordError(name))) ?? []] as const,
  );
  const dropsByNode = new Map(await Promise.all(traces));

  const addDrop = (result: Result): Result => {
    if (result.status !== "failed") return result;
    const selectors = getSelectors(result);
    const [drop] = listEndpoints(result).flatMap((node) =>
      (dropsByNode.get(node) ?? [])
        .filter(({ packet }) => selectors.some((selector) => matchesPacket(selector, packet)))
        .map(({ rule, chain, isPolicy }) => ({ node, rule, chain, isPolicy })),
    );
    return drop ? { ...result, drop } : result;
  };
  const skipped = [...groupValues(errors, ({ reason }) => reason)].map(([reason, group]) => ({
    probe: "packet trace",
    nodes: group.map(({ name }) => name),
    reason,
  }));
  return { results: (await outcome).map(addDrop), skipped };
}
