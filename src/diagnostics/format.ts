import { joinHostPort } from "../util/address.ts";
import { PROBES, type Probe, type Result } from "./types.ts";

/** "a, b and c", or "a, b, c, d and 9 more". */
export function formatList(names: string[], maxCount = 5): string {
  const shown =
    names.length > maxCount ? [...names.slice(0, maxCount - 1), `${names.length - maxCount + 1} more`] : names;
  return shown.length > 1 ? `${shown.slice(0, -1).join(", ")} and ${shown.at(-1)}` : (shown[0] ?? "");
}

export const formatCount = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const formatPort = ({ protocol, port }: Pick<Probe, "protocol" | "port">): string =>
  `${protocol.toUpperCase()} ${port}`;

export function getProbeTitle(probe: Probe): string {
  if (probe.kind === "flow") return `${formatPort(probe)} (${probe.flow})`;
  return probe.kind === "mtu" ? `a packet of ${probe.size} bytes` : PROBES[probe.kind];
}

export function formatResultLine(result: Result): string {
  const { from, to, address, port, detail, status } = result;
  const target = address && joinHostPort(address, port);
  const destination = to && target ? `${to} (${target})` : (to ?? target);
  return `${getProbeTitle(result)}, ${from}${destination && ` → ${destination}`}: ${detail ?? status}`;
}

/** Text from a cluster is untrusted: it must not inject terminal control sequences or break an XML file. */
export function toPrintable(text: string): string {
  return text.replace(/(?!\n)[\p{Cc}\p{Cs}\u202a-\u202e\u2066-\u2069\ufffe\uffff]/gu, "\ufffd");
}

export const compareNames = new Intl.Collator("en", { numeric: true }).compare;
