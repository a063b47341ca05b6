import ipaddr from "ipaddr.js";

export type Family = 4 | 6;

export interface Cidr {
  family: Family;
  prefix: number;
  /** The first and last address of the range, whatever host bits were written. */
  first: bigint;
  last: bigint;
}

export type AddressRange = Omit<Cidr, "prefix">;

export const ADDRESS_BITS = { 4: 32, 6: 128 } as const;
export const IPV6_MIN_MTU = 1280;

export function getFamily(addressOrCidr: string): Family {
  return addressOrCidr.includes(":") ? 6 : 4;
}

/** Only spellings that every tool reads alike: no `10.1`, no octal `010.0.0.1`, no zone, no `::10.0.0.1`. */
export function isAddress(text: string): boolean {
  if (getFamily(text) === 4) return /^[\d.]{7,15}$/.test(text) && ipaddr.IPv4.isValidFourPartDecimal(text);
  return /^[\da-f:]{2,39}$/i.test(text) && ipaddr.IPv6.isValid(text);
}

export function isCidr(text: string): boolean {
  const [, address = "", prefix] = /^([^/]+)\/(0|[1-9]\d{0,2})$/.exec(text) ?? [];
  return isAddress(address) && Number(prefix) <= ADDRESS_BITS[getFamily(address)];
}

export function toCanonicalAddress(address: string): string {
  return formatAddress(getFamily(address), toBigInt(address));
}

/** An address without a prefix length is a single-address range. */
export function parseCidr(cidr: string): Cidr {
  if (!isCidr(cidr) && !isAddress(cidr)) throw new RangeError(`${JSON.stringify(cidr)} is not an address or a CIDR`);
  const family = getFamily(cidr);
  const [address = "", length] = cidr.split("/");
  const prefix = length === undefined ? ADDRESS_BITS[family] : Number(length);
  const size = getRangeSize(family, prefix);
  const first = (toBigInt(address) / size) * size;
  return { family, prefix, first, last: first + size - 1n };
}

/** Parses `first-last`, a CIDR or one address. */
export function parseAddressRange(text: string): AddressRange {
  const [first = "", last = first] = text.split("-");
  return { family: getFamily(first), first: parseCidr(first).first, last: parseCidr(last).last };
}

export function rangeContains(range: AddressRange, address: string): boolean {
  return rangesOverlap(range, parseCidr(address));
}

/** The fewest CIDRs that cover exactly `range`. */
export function toCidrs({ family, first, last }: AddressRange): string[] {
  if (first > last) return [];
  const fits = (size: bigint): boolean => first % size === 0n && first + size - 1n <= last;
  let prefix = 0;
  while (!fits(getRangeSize(family, prefix))) prefix++;
  const rest = toCidrs({ family, first: first + getRangeSize(family, prefix), last });
  return [`${formatAddress(family, first)}/${prefix}`, ...rest];
}

export function getPrefixLength(cidr: string): number {
  return parseCidr(cidr).prefix;
}

/** `10.0.0.5/24` returns `10.0.0.0/24`. */
export function getNetworkCidr(cidr: string): string {
  const { family, first, prefix } = parseCidr(cidr);
  return `${formatAddress(family, first)}/${prefix}`;
}

export function cidrContains(cidr: string, addressOrCidr: string): boolean {
  const [outer, inner] = [parseCidr(cidr), parseCidr(addressOrCidr)];
  return outer.family === inner.family && outer.first <= inner.first && inner.last <= outer.last;
}

export function cidrsOverlap(a: string, b: string): boolean {
  return rangesOverlap(parseCidr(a), parseCidr(b));
}

/** `cidrsOverlap` for ranges that are compared many times, and so parsed once. */
export function rangesOverlap(a: AddressRange, b: AddressRange): boolean {
  return a.family === b.family && a.first <= b.last && b.first <= a.last;
}

/** How many subnets of that prefix length the range holds; 0 when one would not fit. */
export function countSubnets(cidr: string, prefix: number): number {
  const range = parseCidr(cidr);
  return prefix < range.prefix || prefix > ADDRESS_BITS[range.family] ? 0 : 2 ** (prefix - range.prefix);
}

/** The zero-based `index`th subnet of the range. */
export function getSubnetAt(cidr: string, prefix: number, index: number): string {
  if (index < 0 || index >= countSubnets(cidr, prefix)) {
    throw new RangeError(`${cidr} has no /${prefix} subnet at index ${index}`);
  }
  const { family, first } = parseCidr(cidr);
  return `${formatAddress(family, first + BigInt(index) * getRangeSize(family, prefix))}/${prefix}`;
}

/** The inverse of `getSubnetAt`. Throws when the subnet lies outside the range. */
export function getSubnetIndex(cidr: string, subnet: string): number {
  if (!cidrContains(cidr, subnet)) throw new RangeError(`${subnet} is not inside ${cidr}`);
  const { family, first, prefix } = parseCidr(subnet);
  return Number((first - parseCidr(cidr).first) / getRangeSize(family, prefix));
}

export function getAddressAt(cidr: string, offset: number | bigint): string {
  const { family, first, last } = parseCidr(cidr);
  const value = first + BigInt(offset);
  if (value < first || value > last) throw new RangeError(`${cidr} has no address at offset ${offset}`);
  return formatAddress(family, value);
}

export function joinHostPort(address: string, port: number): string {
  return getFamily(address) === 6 ? `[${address}]:${port}` : `${address}:${port}`;
}

/** The inverse of `joinHostPort`. The port is as written, and may be absent; the host is not checked. */
export function splitHostPort(text: string): { host: string; port: string | undefined } {
  const match = /^\[(.*)\](?::(.*))?$/.exec(text) ?? /^([^:]*):([^:]*)$/.exec(text);
  return { host: match?.[1] ?? text, port: match?.[2] };
}

/** False for loopback, link-local, multicast and the like, which no other machine can be reached at. */
export function isUnicast(address: string): boolean {
  const special = ["unspecified", "broadcast", "multicast", "linkLocal", "loopback", "ipv4Mapped"];
  return !special.includes(ipaddr.parse(address).range());
}

/** True for an address that may belong to a host on the internet. */
export function isPublic(address: string): boolean {
  return ipaddr.parse(address).range() === "unicast";
}

/** True where connecting to the address reaches the caller's own host. */
export function isLoopback(address: string): boolean {
  return ["loopback", "unspecified"].includes(ipaddr.parse(address).range());
}

function getRangeSize(family: Family, prefix: number): bigint {
  return 1n << BigInt(ADDRESS_BITS[family] - prefix);
}

function toBigInt(address: string): bigint {
  if (!isAddress(address)) throw new RangeError(`${JSON.stringify(address)} is not an IP address`);
  const bytes = (getFamily(address) === 4 ? ipaddr.IPv4 : ipaddr.IPv6).parse(address).toByteArray();
  return bytes.reduce((value, byte) => (value << 8n) | BigInt(byte), 0n);
}

export function formatAddress(family: Family, value: bigint): string {
  const hex = value.toString(16).padStart(ADDRESS_BITS[family] / 4, "0");
  return ipaddr.fromByteArray([...Buffer.from(hex, "hex")]).toString();
}
