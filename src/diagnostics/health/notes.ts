import { MAX_NAMESERVER_COUNT } from "../../util/dns.ts";
import { formatList } from "../format.ts";
import { groupValues } from "../group.ts";
import type { CheckedNode } from "../types.ts";

/** Conditions that an operator should know of, and that do not fail a check. */
export function listNotes(nodes: CheckedNode[]): string[] {
  const notes = nodes.flatMap(({ name, health }) => {
    const { path, servers = [] } = health?.podResolver ?? {};
    const ignored = servers.slice(MAX_NAMESERVER_COUNT);
    const text = `${path} lists ${servers.length} name servers. Pods get the first ${MAX_NAMESERVER_COUNT}, so the kubelet omits ${formatList(ignored)} and warns with DNSConfigForming. Shorten the list, or set dns.upstreams.`;
    return ignored.length > 0 ? [{ name, text }] : [];
  });
  return [...groupValues(notes, ({ text }) => text)].map(
    ([text, group]) => `${formatList(group.map(({ name }) => name))}: ${text}`,
  );
}
