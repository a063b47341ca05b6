import { getNetworkCidr, isAddress, isCidr, splitHostPort, toCanonicalAddress } from "../util/address.ts";
import { quoteValue, rejectValue } from "./problem.ts";

const DNS_LABEL = /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/;

export function isDnsLabel(text: string): boolean {
  return DNS_LABEL.test(text);
}

export function isDnsName(text: string): boolean {
  return text.length <= 253 && text.split(".").every(isDnsLabel);
}

export function parseAddress(text: string): string {
  if (isAddress(text)) return toCanonicalAddress(text);
  return rejectValue(
    `${quoteValue(text)} is not an IP address`,
    suggestAddressFix(text) ?? "Write it as 192.0.2.10 or 2001:db8::10.",
  );
}

function suggestAddressFix(text: string): string | undefined {
  if (isCidr(text)) return `Leave out the prefix length: ${text.split("/")[0]}.`;
  if (/^[\d.]+$/.test(text)) return "An IPv4 address is four numbers from 0 to 255, without leading zeros.";
  return suggestListFix(text);
}

function suggestListFix(text: string): string | undefined {
  return /[,;\s]/.test(text) ? "Give one value here; where several are allowed, write a list: [a, b]." : undefined;
}

/** A range, with no host bits set. */
export function parseNetwork(text: string): string {
  if (!isCidr(text)) {
    rejectValue(
      `${quoteValue(text)} is not a CIDR`,
      suggestListFix(text) ?? "Write an address and a prefix length, as 10.244.0.0/16.",
    );
  }
  const network = getNetworkCidr(text);
  if (!network.startsWith(`${toCanonicalAddress(text.split("/")[0] ?? "")}/`)) {
    rejectValue(`${text} has host bits set, so it really means ${network}`, `Write ${network}, or a longer prefix.`);
  }
  return network;
}

/** Lower case, without the trailing dot. */
export function parseDnsName(text: string): string {
  const name = text.toLowerCase().replace(/\.$/, "");
  if (isDnsName(name) && !/^[\d.]+$/.test(name)) return name;
  return rejectValue(
    `${quoteValue(text)} is not a DNS name`,
    suggestListFix(text) ?? "Use letters, digits, hyphens and dots.",
  );
}

/** An IP address or a DNS name. */
export function parseHost(text: string): string {
  return /^[\d.]+(\/\d+)?$/.test(text) || text.split(":").length > 2 ? parseAddress(text) : parseDnsName(text);
}

/** The destination argument of `ssh`. It can never be parsed as an option or expanded as a token. */
export function parseSshHost(text: string): string {
  if (isAddress(text)) return toCanonicalAddress(text);
  if (/^\w[\w.-]{0,252}$/.test(text) && !/^[\d.]+$/.test(text)) return text;
  const hasUserOrPort = text.includes("@") || /^\d+$/.test(splitHostPort(text).port ?? "");
  const fix = hasUserOrPort
    ? "Give the user and the port in their own fields, `user` and `port`."
    : suggestAddressFix(text);
  return rejectValue(
    `${quoteValue(text)} is not an IP address, DNS name or ssh_config alias`,
    fix ?? "Use letters, digits, dots, hyphens and underscores, and do not start with a hyphen.",
  );
}

export function parsePort(text: string): number {
  const port = /^\d{1,5}$/.test(text) ? Number(text) : 0;
  return port >= 1 && port <= 65535
    ? port
    : rejectValue(`${quoteValue(text)} is not a port`, "Use a number from 1 to 65535.");
}

export interface PortRange {
  from: number;
  to: number;
}

export function parsePortRange(text: string): PortRange {
  const [, first, last] = /^(\d+) *[-\u2013] *(\d+)$/.exec(text) ?? [];
  if (!first || !last)
    rejectValue(`${quoteValue(text)} is not a port range`, "Write the first and last port, as 30000-32767.");
  const [from, to] = [parsePort(first), parsePort(last)];
  if (from > to) rejectValue(`${text} ends before it starts`, `Write ${to}-${from}.`);
  return { from, to };
}

/** Returns four octal digits. */
export function parseFileMode(text: string): string {
  const [, digits] = /^(?:0o?)?([0-7]{3})$/.exec(text) ?? [];
  // A mode without owner write permission indicates an octal number that a tool converted to decimal.
  if (digits && (Number(digits[0]) >= 6 || text.startsWith("0") || /^4[04][04]$/.test(digits))) return `0${digits}`;
  const decimal = /^[1-5]\d\d$/.test(text) ? `0${Number(text).toString(8)}` : undefined;
  return rejectValue(
    decimal ? `${text} looks like mode ${decimal} turned into decimal` : `${quoteValue(text)} is not a file mode`,
    `Write the octal digits in quotes, as "${decimal ?? "0640"}".`,
  );
}
