import * as z from "zod";
import { getFamily, parseAddressRange } from "../../util/address.ts";
import { field, parsed } from "../field.ts";
import { parseLabelKey, parseLabelValue } from "../labels.ts";
import { quoteValue, rejectValue } from "../problem.ts";
import { parseAddress, parseNetwork } from "../syntax.ts";

function parsePoolEntry(text: string): string {
  if (text.includes("/")) return parseNetwork(text);
  const [, firstText, lastText] = /^([^\s-]+) *[-\u2013] *([^\s-]+)$/.exec(text) ?? [];
  if (!firstText || !lastText) return parseAddress(text);
  if (/^[\da-f]+$/i.test(lastText)) {
    rejectValue(`${quoteValue(text)} has an incomplete last address`, "Write it as 192.0.2.200-192.0.2.220.");
  }
  const [first, last] = [parseAddress(firstText), parseAddress(lastText)];
  if (getFamily(first) !== getFamily(last))
    rejectValue(`${text} mixes IPv4 and IPv6`, "Write one range for each family.");
  const range = parseAddressRange(`${first}-${last}`);
  if (range.first > range.last) rejectValue(`${text} ends before it starts`, `Write ${last}-${first}.`);
  return `${first}-${last}`;
}

const settings = z.strictObject({
  addresses: field(z.array(parsed("address, range or CIDR", parsePoolEntry)).prefault([]), {
    description: "Unused addresses on the nodes' link, in either family. When empty, Hawser assigns none.",
    example: ["198.51.100.200-198.51.100.220"],
  }),
  nodeSelector: field(z.record(parsed("label key", parseLabelKey), parsed("text", parseLabelValue)).prefault({}), {
    description: "Only nodes with these `labels` in this file hold the addresses. When empty: every Linux node.",
    example: { "example.org/edge": "true" },
  }),
});

export const loadBalancer = field(settings.prefault({}), {
  description: "Addresses for Services of type LoadBalancer. One node holds each, and another takes over if it fails.",
  example: { addresses: ["198.51.100.200-198.51.100.220"] },
});
