import { randomInt } from "node:crypto";
import { range, uniq } from "es-toolkit";
import type { PortStates } from "../agent/probe/watch.ts";
import type { Flow } from "../firewall/flow.ts";
import { getErrorMessage } from "../util/errors.ts";
import { listRequiredPorts } from "./flow-probes.ts";
import { formatPort } from "./format.ts";
import { groupValues } from "./group.ts";
import { attemptFromHosts, type Hosts } from "./hosts.ts";
import { type CheckedNode, NO_HOST_ACCESS, type Outcome, type Probe, type Result } from "./types.ts";

const SMALL_PACKET_BYTES = 64;
const SIZES_PER_ROUND = 16;
/** Enough to resend lost packets, and to narrow a range of 65,535 bytes down to one size. */
const MAX_EXTRA_ROUNDS = 4;

/** The search for the largest packet that a UDP path carries. */
interface SizeSearch {
  probe: Probe;
  arrived: number;
  lost: number;
  /** From the sender's route, just after it sent. */
  pathMtu?: number;
}

interface Packet {
  search: SizeSearch;
  size: number;
}

interface FlowProbeContext {
  hosts: Hosts;
  nodes: CheckedNode[];
  flows: Flow[];
  timeoutSeconds: number;
}

/**
 * Sends real packets between hosts: three round trips to each, and a few more where a datagram is lost.
 * Also returns the ports that are in use on each unprovisioned host.
 */
export async function probeFlows(
  context: FlowProbeContext,
  probes: Probe[],
): Promise<{ results: Result[]; portsInUse: Map<string, string[]> }> {
  const tcp = probes.filter(({ protocol }) => protocol === "tcp");
  const searches = probes
    .filter(({ protocol }) => protocol === "udp")
    .map((probe): SizeSearch => ({ probe, arrived: 0, lost: (probe.size ?? SMALL_PACKET_BYTES) + 1 }));
  const initialPackets = searches.flatMap((search) =>
    uniq([SMALL_PACKET_BYTES, search.lost - 1]).map((size) => ({ search, size })),
  );
  const { portStates, connections } = await runRound(context, initialPackets, tcp);
  const getProbeSkipReason = (probe: Probe): string | undefined => getSkipReason(portStates.get(probe.to ?? ""), probe);

  for (let round = 0; round < MAX_EXTRA_ROUNDS; round++) {
    const unfinished = searches.filter(
      ({ probe, arrived, lost }) => arrived + 1 < lost && (arrived > 0 || round === 0) && !getProbeSkipReason(probe),
    );
    if (unfinished.length === 0) break;
    const packets = unfinished.flatMap((search) => listPacketSizes(search).map((size) => ({ search, size })));
    await runRound(context, packets);
    for (const { search, size } of packets) if (size > search.arrived) search.lost = Math.min(search.lost, size);
  }
  const results = [...connections, ...searches.map((search): Result => ({ ...search.probe, ...getOutcome(search) }))];
  return {
    results: results.map((result) => {
      const detail = getProbeSkipReason(result);
      return detail ? { ...result, status: "skipped", detail } : result;
    }),
    portsInUse: new Map(
      [...portStates].map(([name, state]) => [name, typeof state === "string" ? [] : state.portsInUse]),
    ),
  };
}

function getSkipReason(target: PortStates | string | undefined, probe: Probe): string | undefined {
  if (typeof target !== "object") return target;
  if (target.portsInUse.includes(formatPort(probe))) return `another process uses ${formatPort(probe)} on the target`;
  return probe.protocol === "tcp" && target.closedPorts.includes(probe.port)
    ? `nothing listens on ${formatPort(probe)} on the target`
    : undefined;
}

function listPacketSizes({ arrived, lost }: SizeSearch): number[] {
  if (arrived === 0) return uniq([SMALL_PACKET_BYTES, lost - 1]);
  return uniq(
    range(1, SIZES_PER_ROUND + 1).map((step) => arrived + Math.ceil(((lost - 1 - arrived) * step) / SIZES_PER_ROUND)),
  );
}

function getOutcome({ probe: { kind, size = SMALL_PACKET_BYTES }, arrived, pathMtu = size }: SizeSearch): Outcome {
  // A host that knows a lower path MTU fragments the packet, so its arrival must not count as a pass.
  if (kind === "mtu" && arrived >= size && pathMtu < size)
    return { status: "failed", limit: pathMtu, detail: `the packet is split into fragments of ${pathMtu} bytes` };
  if (arrived >= size) return { status: "passed" };
  if (kind === "flow") return { status: "failed", detail: "the datagram did not arrive" };
  if (arrived === 0) return { status: "skipped", detail: "not even a small packet arrives" };
  return { status: "failed", detail: `the largest that arrived had ${arrived} bytes`, limit: arrived };
}

/** All receivers listen, then all senders send, then the receivers report arrivals. Only the first round has `tcp`. */
async function runRound(
  { hosts, nodes, flows, timeoutSeconds }: FlowProbeContext,
  packets: Packet[],
  tcp?: Probe[],
): Promise<{ portStates: Map<string, PortStates | string>; connections: Result[] }> {
  const run = randomInt(2 ** 31);
  const datagrams = packets.map(({ search: { probe }, size }, id) => ({ ...probe, size, id }));
  const incoming = groupValues(datagrams, ({ to = "" }) => to);
  const connecting = groupValues(tcp ?? [], ({ to = "" }) => to);
  const receivers = nodes.filter(
    ({ name, unprovisioned }) => incoming.has(name) || connecting.has(name) || (unprovisioned && tcp),
  );
  const portStates = new Map<string, PortStates | string>();

  await Promise.all(
    receivers.map(async (node) => {
      const { name, addresses, unprovisioned = false } = node;
      const requiredPorts = unprovisioned && tcp ? listRequiredPorts(flows, node) : { tcp: [], udp: [] };
      const expected = incoming.get(name) ?? [];
      const watch = hosts.get(name)?.call("watchPorts", {
        run,
        unprovisioned,
        address: addresses[0] ?? "",
        tcp: uniq([...requiredPorts.tcp, ...(connecting.get(name) ?? []).map(({ port }) => port)]),
        udp: uniq([...requiredPorts.udp, ...expected.map(({ port }) => port)]),
        ids: expected.map(({ id }) => id),
      });
      portStates.set(name, (await watch?.catch(getErrorMessage)) ?? NO_HOST_ACCESS);
    }),
  );
  // A host that becomes unreachable meanwhile is reported when it is inspected.
  const ignoreError = (): number[] => [];
  const canProbe = (probe: Probe): boolean => !getSkipReason(portStates.get(probe.to ?? ""), probe);
  const [connections] = await Promise.all([
    attemptFromHosts(hosts, tcp?.filter(canProbe) ?? [], timeoutSeconds),
    ...[...groupValues(datagrams.filter(canProbe), ({ from }) => from)].map(async ([name, datagrams]) => {
      const pathMtus = await hosts
        .get(name)
        ?.call("sendDatagrams", { run, datagrams })
        .catch(() => undefined);
      for (const { id, address } of datagrams) if (packets[id]) packets[id].search.pathMtu = pathMtus?.[address];
    }),
  ]);
  const arrivals = await Promise.all(
    receivers.map(({ name }) => hosts.get(name)?.call("endWatch", { run }).catch(ignoreError)),
  );
  for (const id of arrivals.flatMap((ids) => ids ?? [])) {
    const packet = packets[id];
    if (packet) packet.search.arrived = Math.max(packet.search.arrived, packet.size);
  }
  const skippedProbes = (tcp ?? []).filter((probe) => !canProbe(probe));
  return {
    portStates,
    connections: [...connections, ...skippedProbes.map((probe): Result => ({ ...probe, status: "skipped" }))],
  };
}
