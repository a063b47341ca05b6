/**
 * Turns a pod's grants into chains that return what is granted and drop the rest. However many policies there are,
 * a packet needs one lookup of its port and a few of its peer, unless so many port ranges overlap that the chains for
 * that would be of quadratic size.
 */

import { groupBy, mapValues, memoize, uniq } from "es-toolkit";
import { type AddressRange, coversRange, mergeRanges } from "../../../policy/blocks.ts";
import type { Audience, Grant, PodGroup } from "../../../policy/grants.ts";
import { type Direction, PROTOCOLS, type Protocol } from "../../../policy/model.ts";
import { type Family, getAddressAt, getFamily, parseCidr } from "../../../util/address.ts";
import { type Segment, splitIntoSegments } from "./port-segments.ts";
import { ADDRESS_TYPE, deriveName, IP } from "./syntax.ts";
import { createSet, type Table } from "./table.ts";

/** The largest groups keep a set that all rules share, and the rest are copied into one. */
const SHARED = { maxCount: 3, minSize: 16 };
/** Up to this many port ranges are matched sequentially, which avoids a kernel set. */
const MAX_INLINE_RANGES = 3;
/** Numbers, since nft looks names up in /etc/protocols. */
const PROTOCOL_NUMBERS: Record<Protocol, number> = { TCP: 6, UDP: 17, SCTP: 132 };
const ALL_ADDRESSES = { 4: "0.0.0.0/0", 6: "::/0" };

export class GrantChains {
  private readonly podRanges: AddressRange[];
  private readonly peerAddress: string;
  private readonly table: Pick<Table, "sets" | "chains">;
  private readonly direction: Direction;

  constructor(table: Pick<Table, "sets" | "chains">, direction: Direction, podCidrs: string[]) {
    this.table = table;
    this.direction = direction;
    this.podRanges = podCidrs.map(parseCidr);
    this.peerAddress = direction === "ingress" ? "saddr" : "daddr";
  }

  buildVerdict(grants: Grant[]): string {
    const onAnyPort = grants.flatMap(({ ports, audiences }) => (ports ? [] : audiences));
    if (onAnyPort.includes("anyone")) return "return";
    const byPort = PROTOCOLS.flatMap((protocol) => {
      const protocolGrants = grants
        .map(({ ports = [], audiences }) => ({
          ports: ports.filter((range) => range.protocol === protocol),
          audiences,
        }))
        .filter(({ ports }) => ports.length > 0);
      const match = `meta l4proto ${PROTOCOL_NUMBERS[protocol]} th dport`;
      const segments = splitIntoSegments(protocolGrants);
      return segments ? this.buildSegmentRules(match, segments) : this.buildGrantRules(match, protocolGrants);
    });
    return this.addChain([...this.buildPeerRules(onAnyPort), ...byPort]);
  }

  private buildSegmentRules(match: string, segments: Segment[]): string[] {
    const getVerdict = memoize((audiences: Audience[]) =>
      audiences.includes("anyone") ? "return" : this.addChain(this.buildPeerRules(audiences)),
    );
    const targets = segments.map((segment): [string, string] => [formatPorts(segment), getVerdict(segment.audiences)]);
    return targets.length > MAX_INLINE_RANGES
      ? [`${match} vmap @${this.addPortMap(targets)}`]
      : targets.map((target) => `${match} ${target.join(" ")}`);
  }

  /** These rules are evaluated sequentially. */
  private buildGrantRules(match: string, grants: Required<Grant>[]): string[] {
    return grants.flatMap(({ ports, audiences }) =>
      (audiences.includes("anyone") ? ["return"] : this.buildPeerRules(audiences)).map(
        (rule) => `${match} ${formatElements(ports.map(formatPorts))} ${rule}`,
      ),
    );
  }

  /** Whether an ipBlock allows clients from outside the pod network, which another node may then relay. */
  allowsExternalClients(audience: Audience): boolean {
    return (
      this.direction === "ingress" &&
      Array.isArray(audience) &&
      audience.some((range) => !coversRange(this.podRanges, range))
    );
  }

  private addChain(rules: string[]): string {
    if (rules.length === 0) return "drop";
    const name = deriveName(this.direction, rules.join());
    this.table.chains.set(name, { rules: [...rules, "drop"] });
    return `goto ${name}`;
  }

  private addPortMap(verdicts: [string, string][]): string {
    const name = deriveName("ports", verdicts.join());
    this.table.sets.set(name, { type: "tcp dport : verdict", hasIntervals: true, partitions: [new Map(verdicts)] });
    return name;
  }

  private buildPeerRules(audiences: Audience[]): string[] {
    if (audiences.length === 0) return [];
    const groups = uniq(audiences.filter((audience) => typeof audience === "object" && "key" in audience));
    const bySize = groups.toSorted((a, b) => b.addresses.length - a.addresses.length);
    const shared = bySize.slice(0, SHARED.maxCount).filter(({ addresses }) => addresses.length >= SHARED.minSize);
    const unions = [...shared.map((group) => [group]), bySize.slice(shared.length)].filter(({ length }) => length > 0);
    const blockLists = audiences.filter((audience) => Array.isArray(audience));
    const blocks = formatBlocks((blockLists.length === 1 && blockLists[0]) || mergeRanges(blockLists.flat()));
    const isRelayed = audiences.some((audience) => this.allowsExternalClients(audience));

    return this.podRanges.flatMap(({ family }) => {
      const peers = [
        ...unions.map((union) => `@${this.addPodSet(union, family)}`).sort(),
        ...(blocks[family] ? [blocks[family]] : []),
        ...(isRelayed ? [`@relays${family}`] : []),
      ];
      return peers.map((peer) => `${IP[family]} ${this.peerAddress} ${peer} return`);
    });
  }

  private addPodSet(groups: PodGroup[], family: Family): string {
    const name = deriveName(`pods${family}`, JSON.stringify(groups.map(({ key }) => key).sort()));
    if (!this.table.sets.has(name)) {
      const addresses = groups.flatMap((group) => group.addresses.filter((address) => getFamily(address) === family));
      this.table.sets.set(name, createSet(ADDRESS_TYPE[family], addresses));
    }
    return name;
  }
}

const formattedBlocks = new WeakMap<AddressRange[], Record<number, string>>();

/** By family. Cached, since a pod's chains are built again at every change in the cluster. */
function formatBlocks(blocks: AddressRange[]): Record<number, string> {
  const texts =
    formattedBlocks.get(blocks) ??
    mapValues(
      groupBy(blocks, ({ family }) => family),
      (ranges) => formatElements(ranges.map(formatRange)),
    );
  formattedBlocks.set(blocks, texts);
  return texts;
}

function formatElements(elements: string[]): string {
  return elements.length === 1 ? elements.join() : `{ ${elements.join(", ")} }`;
}

function formatPorts({ first, last }: Pick<Segment, "first" | "last">): string {
  return uniq([first, last]).join("-");
}

function formatRange({ family, first, last }: AddressRange): string {
  return uniq([first, last])
    .map((value) => getAddressAt(ALL_ADDRESSES[family], value))
    .join("-");
}
