/** Stub domains. */
import { quoteValue } from "../spec/problem.ts";
import { isDnsName } from "../spec/syntax.ts";
import { isAddress, splitHostPort } from "../util/address.ts";
import type { Draft } from "./draft.ts";
import type { Setting } from "./setting.ts";

const isPlainResolver = (text: string): boolean => isAddress(splitHostPort(text).host);

/** `zone` is as in a Corefile. Notes go to `setting`. */
export function convertZone(draft: Draft, setting: Setting, zone: string, resolvers: string[]): void {
  const name = zone.toLowerCase().replace(/^dns:\/\/|\.?(:53)?$/g, "");
  if (isDnsName(name) && resolvers.length > 0 && resolvers.every(isPlainResolver)) {
    draft.assume({ "dns.zones": { ...Object(draft.value("dns.zones")), [name]: resolvers } });
  } else {
    setting.note(`${quoteValue(zone)} is omitted: dns.zones forwards a DNS name to plain resolvers`, "high");
  }
}

/** Converts the `forward .` directive of each server block. */
export function convertCorefile(draft: Draft, setting: Setting, corefile: string): void {
  for (const block of corefile.replace(/#.*/g, "").split(/^\}/m)) {
    const zones = block.slice(0, Math.max(0, block.indexOf("{"))).match(/[^\s,]+/g) ?? [];
    const resolvers = /^[ \t]*forward +\. +([^{\n]*)/m.exec(block)?.[1]?.match(/\S+/g) ?? [];
    for (const zone of zones) {
      if (!/^\.(:53)?$/.test(zone)) convertZone(draft, setting, zone, resolvers);
      else if (resolvers.every(isAddress)) draft.carry("dns.upstreams", setting, resolvers);
      else if (resolvers.join() !== "/etc/resolv.conf") setting.note("dns.upstreams takes only plain resolvers");
    }
  }
  setting.note("only the `forward .` directives of the Corefile are carried over");
}
