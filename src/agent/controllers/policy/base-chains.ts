/** The rules that depend only on the node. What depends on pods and policies is in the sets that they name. */
import { MESH } from "../../../blueprint/plugins/mesh/names.ts";
import { getRelayAddress } from "../../../blueprint/plugins/mesh/policy-names.ts";
import type { PolicyConfig } from "../../../protocol/agent-config.ts";
import { type Family, getAddressAt, getFamily } from "../../../util/address.ts";
import { MARKS } from "./gate.ts";
import { formatClearMark, formatSetMark, IP, NEIGHBOUR_DISCOVERY } from "./syntax.ts";
import type { NftChain } from "./table.ts";

const FROM_POD = `iifname "${MESH.bridge}"`;
const TO_POD = `oifname "${MESH.bridge}"`;
const RETURN_ESTABLISHED = "ct state established,related return";

interface FamilyConfig {
  family: Family;
  ip: string;
  subnet: string;
  pods: string;
}

export function buildBaseChains(config: PolicyConfig): Map<string, NftChain> {
  const familyConfigs = config.subnets.map((subnet): FamilyConfig => {
    const family = getFamily(subnet);
    return {
      family,
      ip: IP[family],
      subnet,
      pods: config.podCidrs.find((range) => getFamily(range) === family) ?? subnet,
    };
  });
  const mapFamilies = (buildRules: (familyConfig: FamilyConfig) => string[]): string[] =>
    familyConfigs.flatMap(buildRules);
  const hairpinRules = mapFamilies(({ ip, family }) => [`${ip} saddr . ${ip} daddr @self${family} return`]);
  const discoveryRules = mapFamilies(({ family, subnet }) =>
    family === 6
      ? [`${NEIGHBOUR_DISCOVERY} ip6 hoplimit 255 ip6 daddr { ${subnet}, fe80::/10, ff02::/16 } return`]
      : [],
  );
  // Tunnel packets get no reply from their destination port, so each would be evaluated as a new connection.
  const buildHostToHostRules = (link: "iifname" | "oifname"): string[] =>
    mapFamilies(({ ip, pods }) => [`${ip} saddr != ${pods} ${ip} daddr != ${pods} ${link} != "${MESH.bridge}" return`]);
  const { tunnelPort, lateServiceCidrs = [] } = config;
  const hasLateServiceCidrs = lateServiceCidrs.length > 0;

  const inboundRules = [
    RETURN_ESTABLISHED,
    ...buildHostToHostRules("iifname"),
    ...discoveryRules,
    'iifname "lo" return',
    `${FROM_POD} meta pkttype { broadcast, multicast } drop`,
    ...mapFamilies(({ ip, subnet, pods }) => [
      // A pod's address must arrive on the interface that routes to that pod, and the node's own address only locally.
      `${ip} saddr ${pods} ${ip} daddr ${pods} ${config.masquerade ? "" : "ct status & dnat == 0 "}fib saddr . iif oif missing drop`,
      `${ip} daddr ${subnet} fib saddr type local drop`,
      ...(tunnelPort ? [`${FROM_POD} ${ip} daddr != ${pods} udp dport ${tunnelPort} drop`] : []),
    ]),
    ...lateServiceCidrs.map((range) => `${IP[getFamily(range)]} daddr ${range} return`),
    "goto egress",
  ];
  const inputRules = [
    RETURN_ESTABLISHED,
    ...discoveryRules,
    // A packet that a pod sends to the tunnel port would be decapsulated with a spoofed source address.
    ...mapFamilies(({ ip, pods }) => (tunnelPort ? [`${ip} saddr ${pods} udp dport ${tunnelPort} drop`] : [])),
    ...(hasLateServiceCidrs ? ["goto egress"] : []),
  ];
  const outboundRules = [
    RETURN_ESTABLISHED,
    ...buildHostToHostRules("oifname"),
    ...discoveryRules,
    // The pod's own node may always connect. Other nodes enforce policy themselves.
    "fib saddr type local return",
    ...(hasLateServiceCidrs ? ["jump egress"] : []),
    ...hairpinRules,
    ...mapFamilies(({ ip, family }) => [`${ip} daddr vmap @ingress${family}`]),
    `${TO_POD} drop`,
  ];
  const egressRules = [
    ...hairpinRules,
    ...mapFamilies(({ ip, family, subnet, pods }) => [
      // Neither end is a pod of this node.
      `${ip} saddr ${pods} ${ip} saddr != ${subnet} ${ip} daddr != ${subnet} return`,
      `${ip} saddr vmap @egress${family}`,
    ]),
    `${FROM_POD} drop`,
  ];

  // Policies see a connection after its destination has been translated (-100) and before its source is (100).
  return new Map<string, NftChain>([
    [
      "prerouting",
      {
        hook: "filter hook prerouting priority -90",
        rules: ["jump arriving", `${FROM_POD} ${formatSetMark(MARKS.leftPod)}`],
      },
    ],
    ["input", { hook: "filter hook input priority 150", rules: inputRules }],
    [
      "postrouting",
      {
        hook: "filter hook postrouting priority 80",
        rules: [
          "jump leaving",
          `${FROM_POD} ${formatClearMark(MARKS.leftPod)}`,
          `${TO_POD} ${formatSetMark(MARKS.entersPod)}`,
        ],
      },
    ],
    [
      "relay",
      {
        hook: "nat hook postrouting priority 90",
        rules: mapFamilies((familyConfig) => buildRelayRules(familyConfig, config.proxyMark)),
      },
    ],
    ["arriving", { rules: inboundRules }],
    ["leaving", { rules: outboundRules }],
    ["egress", { rules: egressRules }],
  ]);
}

/**
 * kube-proxy would masquerade a NodePort client as this node when forwarding to another node, where it would match a
 * policy that allows nodes. So a pod keeps its own address; a client that this node has checked against an ipBlock gets
 * the relay address; and any other client gets the bridge's address.
 */
function buildRelayRules({ family, ip, subnet, pods }: FamilyConfig, proxyMark: number): string[] {
  const relayed = `meta mark & ${proxyMark} != 0 ${ip} daddr ${pods} ${ip} daddr != ${subnet} fib saddr type != local`;
  const formatSnat = (source: string): string => `${formatClearMark(proxyMark)} snat ${ip} to ${source}`;
  return [
    `${relayed} ${ip} saddr ${subnet} ${formatSnat(`${ip} saddr`)}`,
    `${relayed} ${ip} daddr @checked${family} ${formatSnat(getRelayAddress(subnet))} fully-random`,
    `${relayed} ${formatSnat(getAddressAt(subnet, 1))} fully-random`,
  ];
}
