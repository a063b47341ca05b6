/** Binds each admitted pod's addresses to its bridge port, in both directions. Any other pod's port is isolated. */
import { POLICY } from "../../../blueprint/plugins/mesh/policy-names.ts";
import { getAddressAt, getFamily, parseCidr } from "../../../util/address.ts";
import type { Attachment } from "./attachments.ts";
import { MARKS, PORT_GROUP } from "./gate.ts";
import { deriveName, formatSetMark, NEIGHBOUR_DISCOVERY } from "./syntax.ts";
import type { NftChain, Table } from "./table.ts";

export function buildPortTable(admitted: readonly Attachment[]): Table {
  const fromPods = [`iifgroup != ${PORT_GROUP} accept`, "iifname vmap @senders", "drop"];
  const chains = new Map<string, NftChain>([
    // Before the bridge learns the frame's source, and before it is handed to the IP hooks.
    ["prerouting", { hook: "filter hook prerouting priority -300", rules: fromPods }],
    // Frames to the addresses of spanning tree and the like skip prerouting, yet their source is learnt.
    ["input", { hook: "filter hook input priority -300", rules: [`iifgroup ${PORT_GROUP} ${RESERVED_MACS} drop`] }],
    [
      "postrouting",
      {
        hook: "filter hook postrouting priority 0",
        rules: [`oifgroup != ${PORT_GROUP} accept`, "oifname vmap @receivers", "drop"],
      },
    ],
  ]);
  const buildVerdictMap = (kind: string, buildRules: (attachment: Attachment) => string[]): Map<string, string> =>
    new Map(
      admitted.map((attachment) => {
        const rules = [...buildRules(attachment), "drop"];
        const name = deriveName(kind, rules.join());
        chains.set(name, { rules });
        return [`"${attachment.port}"`, `goto ${name}`];
      }),
    );
  const sets = new Map([
    ["senders", { type: "iifname : verdict", partitions: [buildVerdictMap("from", buildSendRules)] }],
    ["receivers", { type: "oifname : verdict", partitions: [buildVerdictMap("to", buildReceiveRules)] }],
  ]);
  return { name: POLICY.portTable, sets, chains };
}

const RESERVED_MACS = "ether daddr 01:80:c2:00:00:00-01:80:c2:00:00:0f";

function buildSendRules({ mac, addresses }: Attachment): string[] {
  const rules = addresses.flatMap((address) => {
    if (getFamily(address) === 4) {
      const arp = `ether type arp arp saddr ether ${mac} arp saddr ip ${address} ${formatSetMark(MARKS.leftPod)} accept`;
      return [`ether type ip ip saddr ${address} accept`, arp];
    }
    const podAddresses = [address, deriveLinkLocalAddress(mac)];
    // By offset: older versions of nft have no name for the target address of a neighbour advertisement.
    const otherTargetMatch = podAddresses.map((ip) => `@th,64,128 != 0x${parseCidr(ip).first.toString(16)}`).join(" ");
    return [
      "icmpv6 type { nd-router-advert, nd-redirect } drop",
      `icmpv6 type nd-neighbor-advert ${otherTargetMatch} drop`,
      ...podAddresses.map((ip) => `ether type ip6 ip6 saddr ${ip} accept`),
    ];
  });
  return [`ether saddr != ${mac} drop`, ...rules];
}

function buildReceiveRules({ addresses }: Attachment): string[] {
  return addresses.flatMap((address) =>
    getFamily(address) === 4
      ? [`ip daddr ${address} accept`, `arp daddr ip ${address} ${formatSetMark(MARKS.entersPod)} accept`]
      : [
          `ip6 daddr ${address} accept`,
          `ether type ip6 ${NEIGHBOUR_DISCOVERY} ${formatSetMark(MARKS.entersPod)} accept`,
        ],
  );
}

/** The address that the kernel derives from a MAC (EUI-64). */
function deriveLinkLocalAddress(mac: string): string {
  const hex = mac.replaceAll(":", "");
  return getAddressAt("fe80::/64", BigInt(`0x${hex.slice(0, 6)}fffe${hex.slice(6)}`) ^ (1n << 57n));
}
