/** The rules that start a trace, and a parser for the output of `nft monitor trace`. Pure. */
import type { Drop, Packet, PacketSelector } from "../../../protocol/trace.ts";
import { getFamily } from "../../../util/address.ts";

const HOOKS = ["prerouting", "input", "forward", "output", "postrouting"];
/** Before defragmentation and the raw table, and after every ordinary chain. */
const PRIORITIES = { enter: -500, exit: 2_000_000_100 };
/** Bounds the cost on a busy node, where a selector may also match the workloads' traffic. */
const RATE_LIMIT = "limit rate 20/second burst 20 packets";
const MAX_TRACKED_COUNT = 5000;

/** A packet that entered a hook and did not leave it, without a verdict from nftables. */
export interface Loss {
  hook: string;
  packet: Packet;
}

function buildSelectorRules({ protocol, client, server, port, minBytes = 0 }: PacketSelector): string[] {
  const matchAddress = (field: string, address?: string): string =>
    address ? `${getFamily(address) === 4 ? "ip" : "ip6"} ${field} ${address}` : "";
  return [
    `${matchAddress("saddr", client)} ${matchAddress("daddr", server)} ${protocol} dport ${port}`,
    `${matchAddress("daddr", client)} ${matchAddress("saddr", server)} ${protocol} sport ${port}`,
  ].map((match) => `${match} meta length >= ${minBytes} ${RATE_LIMIT} meta nftrace set 1`);
}

/** The rules use no set, since an older nft on the same host, such as kube-proxy's, can crash on a newer one's sets. */
export function buildTraceChains(selectors: PacketSelector[]): string {
  const buildChain = (stage: keyof typeof PRIORITIES, hook: string): string => {
    const isFirstHook = stage === "enter" && (hook === "prerouting" || hook === "output");
    const rules = isFirstHook ? selectors.flatMap(buildSelectorRules) : [];
    return [`chain ${stage}_${hook} {`, `type filter hook ${hook} priority ${PRIORITIES[stage]}`, ...rules, "}"].join(
      "\n",
    );
  };
  return HOOKS.flatMap((hook) => [buildChain("enter", hook), buildChain("exit", hook)]).join("\n");
}

function parsePacket(text: string): Packet | undefined {
  const [, source, destination] = / ip6? saddr (\S+) ip6? daddr (\S+)/.exec(text) ?? [];
  const [, protocol, sourcePort, destinationPort] = / (tcp|udp) sport (\d+) \w+ dport (\d+)/.exec(text) ?? [];
  if (!source || !destination || !protocol) return undefined;
  return { protocol, source, destination, sourcePort: Number(sourcePort), destinationPort: Number(destinationPort) };
}

/** A retry has another source port, and is otherwise the same packet. */
const getPacketKey = ({ protocol, source, destination, sourcePort, destinationPort }: Packet): string =>
  [protocol, source, destination, Math.min(sourcePort, destinationPort)].join();

export class TraceParser {
  private readonly drops = new Map<string, Drop>();
  /** By trace ID: the packets that are within a hook, as the latest chain saw them. */
  private readonly inFlight = new Map<string, Loss>();
  private readonly table: string;

  constructor(table: string) {
    this.table = table;
  }

  /** Returns the line's packet, if it has one. */
  parseLine(line: string): Packet | undefined {
    const [, id = "", family, table, chain = "", event = ""] =
      /^trace id (\w+) (\w+) (\S+) (\S+) (.*?)\s*$/.exec(line) ?? [];
    const tracked = this.inFlight.get(id);
    const packet = event.startsWith("packet:") ? parsePacket(event) : undefined;
    if (table === this.table) {
      if (chain.startsWith("exit_")) this.inFlight.delete(id);
      else if (packet && this.inFlight.size < MAX_TRACKED_COUNT)
        this.inFlight.set(id, { hook: chain.replace("enter_", ""), packet });
    } else if (tracked && packet) tracked.packet = packet;
    else if (tracked && /^policy drop|\(verdict drop\)$/.test(event)) {
      this.inFlight.delete(id);
      // A check's own counting table drops the datagrams that have arrived.
      if (!table?.startsWith("hawser_probe_")) this.addDrop(`${family} ${table} ${chain}`, event, tracked.packet);
    }
    return packet;
  }

  listDrops(): Drop[] {
    return [...this.drops.values()];
  }

  listLosses(): Loss[] {
    return [...new Map(this.inFlight.values().map((loss) => [loss.hook + getPacketKey(loss.packet), loss])).values()];
  }

  private addDrop(chain: string, event: string, packet: Packet): void {
    const isPolicy = event.startsWith("policy");
    const text = event.replace(/^rule | \(verdict drop\)$/g, "").replace(/ packets \d+ bytes \d+/, "");
    const rule = `${chain}: ${isPolicy ? "policy drop" : text.replace(/ +/g, " ").trim()}`;
    if (this.drops.size < MAX_TRACKED_COUNT)
      this.drops.set(rule + getPacketKey(packet), { rule, chain, isPolicy, packet });
  }
}
