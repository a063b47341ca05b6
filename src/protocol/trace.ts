/** The types of a packet trace, which the agent records and the diagnosis reads. */

export interface Packet {
  protocol: string;
  source: string;
  destination: string;
  sourcePort: number;
  destinationPort: number;
}

/** Matches the packets from `client` to `server` and `port`, and their replies. An absent address matches any. */
export interface PacketSelector {
  protocol: "tcp" | "udp";
  client?: string;
  server?: string;
  port: number;
  minBytes?: number;
}

export interface Drop {
  /** In the syntax of the tool that wrote it. */
  rule: string;
  /** As nft names it: "FAMILY TABLE CHAIN". */
  chain: string;
  /** True if no rule matched, and the chain's policy applied. */
  isPolicy: boolean;
  packet: Packet;
}

export function matchesPacket({ protocol, client, server, port }: PacketSelector, packet: Packet): boolean {
  const isMatch = (clientAddress: string, serverAddress: string, serverPort: number): boolean =>
    (client ?? clientAddress) === clientAddress && (server ?? serverAddress) === serverAddress && port === serverPort;
  const { source, destination, sourcePort, destinationPort } = packet;
  return (
    protocol === packet.protocol &&
    (isMatch(source, destination, destinationPort) || isMatch(destination, source, sourcePort))
  );
}
