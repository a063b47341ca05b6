import * as z from "zod";
import { getAddressAt, joinHostPort, parseCidr, splitHostPort } from "../../util/address.ts";
import { field, parsed } from "../field.ts";
import { parseAddress, parseDnsName, parsePort } from "../syntax.ts";
import { ipAddress } from "../types.ts";
import type { NetworkSpec } from "./network.ts";

function parseResolver(text: string): string {
  const { host, port } = splitHostPort(text);
  return port === undefined ? parseAddress(host) : joinHostPort(parseAddress(host), parsePort(port));
}

/** CoreDNS's `forward` takes at most 15. */
const resolvers = z.array(parsed("IP address[:port]", parseResolver)).min(1).max(15);

const settings = z.strictObject({
  domain: field(parsed("DNS name", parseDnsName).default("cluster.local"), {
    description: "The DNS domain of Services and pods.",
    example: "prod.internal",
  }),
  address: field(ipAddress().optional(), {
    description: "The address of the DNS Service, within the first of `network.serviceCidrs`.",
    example: "10.96.0.53",
    derived: "the tenth address of that range",
  }),
  replicas: field(z.int().min(1).max(1000).default(2), { description: "How many CoreDNS pods run.", example: 3 }),
  upstreams: field(z.array(ipAddress()).max(15).prefault([]), {
    description: "The resolvers that CoreDNS asks about other names. When empty, it uses those of its host.",
    example: ["192.0.2.53"],
  }),
  zones: field(z.record(parsed("DNS name", parseDnsName), resolvers).prefault({}), {
    description: "Stub domains: for each zone, the resolvers that CoreDNS forwards its names to.",
    example: { "corp.example.org": ["198.51.100.53"] },
  }),
});

export type DnsSpec = z.output<typeof settings> & { address: string };

export function completeDns(input: z.output<typeof settings>, network: NetworkSpec): DnsSpec {
  const [range = ""] = network.serviceCidrs;
  const { first, last } = parseCidr(range);
  // A range without a tenth address is rejected by the rules, which run on the completed Spec.
  return { ...input, address: input.address ?? getAddressAt(range, last - first < 10n ? 0 : 10) };
}

export const dns = field(settings.prefault({}), {
  description: "The cluster's DNS, served by CoreDNS.",
  example: { replicas: 3 },
});
