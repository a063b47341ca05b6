/** keepalived's VRRP instances: one for each address. Pure. */
import { FLOATING, type FloatingAddress, type FloatingAddressesConfig } from "../../../protocol/floating-addresses.ts";
import { API_ROUTER_ID, getServiceRouterId } from "../../../spec/floating-addresses.ts";
import { ADDRESS_BITS, getFamily } from "../../../util/address.ts";
import { computeSha256 } from "../../../util/checksum.ts";
import { joinLines } from "../../../util/formats.ts";

/** A backup takes over after three missed advertisements and a skew of less than one more. */
const ADVERT_INTERVAL_SECONDS = 0.3;

const PRIORITY = { highest: 250, spread: 100 };

/** keepalived adds a track file's value to the priority, and gives up the address if it is below -253. */
export const TRACK_VALUES = { eligible: 0, lastResort: -140, ineligible: -1000 };

type Instance = Pick<FloatingAddress, "address" | "service" | "peers">;
type Link = Pick<FloatingAddressesConfig, "interface" | "addresses">;

const getRouterId = ({ address, service }: Instance): number => (service ? getServiceRouterId(address) : API_ROUTER_ID);

/** Never deleted, since a missing file counts as eligible. The router ID bounds their number. */
export function getTrackFileName(instance: Instance): string {
  return `track-ipv${getFamily(instance.address)}-${getRouterId(instance)}`;
}

const toHostPrefix = (address: string): string => `${address}/${ADDRESS_BITS[getFamily(address)]}`;

export function formatInstances(link: Link, instances: Instance[], directory: string = FLOATING.directory): string {
  return instances.map((instance) => formatInstance(link, instance, directory)).join("");
}

function formatInstance(link: Link, instance: Instance, directory: string): string {
  const { address, peers } = instance;
  const source = link.addresses.find((own) => getFamily(own) === getFamily(address));
  // Differs between nodes, so that one backup times out first, and between addresses, to spread them over the nodes.
  const offset = Number.parseInt(computeSha256(`${source} ${address}`).slice(0, 8), 16) % PRIORITY.spread;
  const trackFile = getTrackFileName(instance);
  // Rejects advertisements that were routed. In IPv6, keepalived sends its own with the default hop limit.
  const ttlCheck = getFamily(address) === 4 ? " min_ttl 255" : "";
  return joinLines(
    `track_file ${trackFile} {`,
    `  file "${directory}/${trackFile}"`,
    "}",
    `vrrp_instance ${address} {`,
    `  interface ${link.interface}`,
    `  virtual_router_id ${getRouterId(instance)}`,
    `  priority ${PRIORITY.highest - offset}`,
    `  advert_int ${ADVERT_INTERVAL_SECONDS}`,
    // Moving an address back would reset its connections a second time.
    "  nopreempt",
    `  unicast_src_ip ${source}`,
    "  check_unicast_src",
    "  unicast_peer {",
    // With an empty list keepalived would use multicast, where another cluster may have the same router ID.
    ...(peers.length > 0 ? peers : [address]).map((peer) => `    ${peer}${ttlCheck}`),
    "  }",
    "  virtual_ipaddress {",
    // A host prefix adds no route, and IPv6 does not select a deprecated address as a source.
    `    ${toHostPrefix(address)}${getFamily(address) === 6 ? " preferred_lft 0" : ""}`,
    "  }",
    "  track_file {",
    `    ${trackFile}`,
    "  }",
    "}",
  );
}

export function formatDeletions(link: Pick<Link, "interface">, addresses: string[]): string {
  return addresses.map((address) => `address delete ${toHostPrefix(address)} dev ${link.interface}\n`).join("");
}
