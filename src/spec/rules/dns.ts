import { ADDRESS_BITS, cidrContains, getAddressAt, isLoopback, parseCidr, splitHostPort } from "../../util/address.ts";
import type { Issue, Path } from "../problem.ts";
import type { Spec } from "../schema.ts";
import { MIN_HOST_BITS } from "./ranges.ts";
import type { Rule } from "./rule.ts";

function* checkServiceAddress({ dns: { address }, network }: Spec): Iterable<Issue> {
  const [cidr = ""] = network.serviceCidrs;
  const { family, prefix, first, last } = parseCidr(cidr);
  // Another rule rejects the range for its size, so its addresses are not checked.
  if (ADDRESS_BITS[family] - prefix < MIN_HOST_BITS) return;
  const baseIssue = {
    path: ["dns", "address"],
    fix: `Leave it out to get ${getAddressAt(cidr, 10)}, or pick another address in ${cidr}.`,
    uses: [["network", "serviceCidrs"]],
  };
  const value = parseCidr(address).first;
  if (!cidrContains(cidr, address)) yield { ...baseIssue, message: `${address} is outside the Service range ${cidr}` };
  else if (value === first + 1n) yield { ...baseIssue, message: `${address} belongs to the API's own Service` };
  else if (value === first || (family === 4 && value === last)) {
    yield { ...baseIssue, message: `${address} is the first or last address of ${cidr}, which no Service can have` };
  }
}

function* checkUpstreams({ dns }: Spec): Iterable<Issue> {
  const resolverLists: [Path, string[]][] = [
    [["dns", "upstreams"], dns.upstreams],
    ...Object.entries(dns.zones).map(([zone, resolvers]): [Path, string[]] => [["dns", "zones", zone], resolvers]),
  ];
  for (const [parent, resolvers] of resolverLists) {
    for (const [index, resolver] of resolvers.entries()) {
      const address = splitHostPort(resolver).host;
      // A zone's resolver may be a Service. Another rule rejects an upstream in that range.
      if (!isLoopback(address) && (address !== dns.address || resolvers === dns.upstreams)) continue;
      const subject = isLoopback(address) ? `in a pod, ${address} is the pod itself` : `${address} is dns.address`;
      yield {
        path: [...parent, index],
        message: `${subject}, so CoreDNS would forward queries to itself and exit`,
        fix: "Name the real resolver; on a host with systemd-resolved, `resolvectl dns` shows it.",
      };
    }
  }
}

function* checkZones({ dns }: Spec): Iterable<Issue> {
  for (const zone of Object.keys(dns.zones).filter((zone) => `.${zone}`.endsWith(`.${dns.domain}`))) {
    yield {
      path: ["dns", "zones", zone],
      message: `CoreDNS answers for all of ${dns.domain} itself, so no query would be forwarded`,
      fix: "Remove the zone.",
      uses: [["dns", "domain"]],
    };
  }
}

export const dnsRules: Rule[] = [checkServiceAddress, checkUpstreams, checkZones];
