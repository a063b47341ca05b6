import {
  type Cidr,
  countSubnets,
  getAddressAt,
  getFamily,
  getPrefixLength,
  getSubnetAt,
  isAddress,
  isPublic,
  parseCidr,
  rangesOverlap,
  splitHostPort,
} from "../../util/address.ts";
import { getOmittedFields } from "../defaults.ts";
import type { Issue, Path } from "../problem.ts";
import type { Spec } from "../schema.ts";
import { listAddressFields } from "./nodes.ts";
import type { Rule } from "./rule.ts";

const RESERVED = {
  "0.0.0.0/8": "unspecified",
  "127.0.0.0/8": "loopback",
  "169.254.0.0/16": "link-local",
  "224.0.0.0/4": "multicast",
  "::/80": "loopback and IPv4-mapped",
  "fe80::/10": "link-local",
  "ff00::/8": "multicast",
};
const PRIVATE = { 4: ["10.0.0.0/8", "172.16.0.0/12", "100.64.0.0/10"], 6: ["fd00:10::/32"] };
const MAX_ATTEMPTS = 256;

interface ExternalAddress {
  range: Cidr;
  /** Completes "the range contains ...". */
  label: string;
  uses: Path[];
}

/** The addresses outside the pod network that nodes must still reach. */
function listExternalAddresses({ nodes, kubernetes, dns, artifacts }: Spec): ExternalAddress[] {
  const urls = Object.entries(artifacts.mirrors).map(([key, url]) => ({ url, path: ["artifacts", "mirrors", key] }));
  const servers = [
    { url: kubernetes.endpoint, path: ["kubernetes", "endpoint"] },
    { url: artifacts.registry?.host, path: ["artifacts", "registry"] },
    { url: artifacts.proxy?.url, path: ["artifacts", "proxy"] },
    ...dns.upstreams.map((url) => ({ url, path: ["dns", "upstreams"] })),
    ...urls,
  ];
  const getUrlHost = (url = ""): string => splitHostPort(url.replace(/^https?:\/\//, "").split("/")[0] ?? "").host;
  const toExternalAddresses = (address: string, owner: string, uses: Path[]): ExternalAddress[] =>
    isAddress(address) ? [{ range: parseCidr(address), label: `${address}, ${owner}`, uses }] : [];
  const bastions = new Map(
    nodes.flatMap(({ ssh }, index) => (ssh.bastion ? [[ssh.bastion.address, index] as const] : [])),
  );
  return [
    ...nodes.flatMap((node, index) =>
      [...new Set([...node.internalAddress, node.address])].flatMap((address) =>
        toExternalAddresses(address, `the address of ${node.name}`, listAddressFields(index)),
      ),
    ),
    ...[...bastions].flatMap(([address, index]) =>
      toExternalAddresses(address, "the bastion", [
        ["ssh", "bastion"],
        ["nodes", index, "ssh", "bastion"],
      ]),
    ),
    ...servers.flatMap(({ url, path }) => toExternalAddresses(getUrlHost(url), `from ${path.join(".")}`, [path])),
  ];
}

/** A private range of the same size that overlaps none of `usedRanges`. */
function findFreeRange(cidr: string, usedRanges: Cidr[]): string | undefined {
  const prefix = getPrefixLength(cidr);
  for (const pool of PRIVATE[getFamily(cidr)]) {
    const count = countSubnets(pool, prefix);
    // Starts at the middle, because existing networks mostly use the start of a pool.
    for (let index = Math.floor(count / 2); index < Math.min(count, count / 2 + MAX_ATTEMPTS); index++) {
      const candidate = getSubnetAt(pool, prefix, index);
      const range = parseCidr(candidate);
      if (!usedRanges.some((other) => rangesOverlap(range, other))) return candidate;
    }
  }
  return undefined;
}

function* checkOverlappingRanges(spec: Spec): Iterable<Issue> {
  const externalAddresses = listExternalAddresses(spec);
  const ranges = (["podCidrs", "serviceCidrs"] as const).flatMap((key) =>
    spec.network[key].map((cidr, index) => ({ key, cidr, range: parseCidr(cidr), path: ["network", key, index] })),
  );
  const usedRanges = [...ranges, ...externalAddresses].map(({ range }) => range);
  const omittedFields = getOmittedFields(spec);
  for (const { key, cidr, range, path } of ranges) {
    const conflicts: (Partial<Issue> & Pick<Issue, "message">)[] = [];
    const reserved = Object.entries(RESERVED).find(([block]) => rangesOverlap(range, parseCidr(block)));
    const [contained, ...otherContained] = externalAddresses.filter((external) => rangesOverlap(range, external.range));
    const podRange = ranges.find((other) => other.key === "podCidrs" && rangesOverlap(range, other.range));
    if (reserved) conflicts.push({ message: `${cidr} overlaps the ${reserved[1]} addresses ${reserved[0]}` });
    if (contained) {
      const suffix = otherContained.length > 0 ? `, and ${otherContained.length} more in this file` : "";
      conflicts.push({ message: `${cidr} contains ${contained.label}${suffix}`, uses: contained.uses });
    }
    if (podRange && key === "serviceCidrs" && "network.serviceCidrs" in omittedFields) {
      const message = `${podRange.cidr} overlaps the default Service range ${cidr}`;
      conflicts.push({ path: podRange.path, message, uses: [path] });
    } else if (podRange && key === "serviceCidrs") {
      const label = "network.podCidrs" in omittedFields ? "default pod range" : "pod range";
      conflicts.push({ message: `${cidr} overlaps the ${label} ${podRange.cidr}`, uses: [podRange.path] });
    }
    // Pods often have global IPv6 addresses; in IPv4 it is usually a typo, as in 172.32.0.0/16.
    if (conflicts.length === 0 && range.family === 4 && isPublic(getAddressAt(cidr, 0))) {
      const message = `${cidr} is a public range, so the cluster could not reach the internet hosts in it`;
      conflicts.push({ severity: "warning", message });
    }
    if (conflicts.length === 0) continue;
    const freeRange = findFreeRange(cidr, usedRanges);
    if (freeRange) usedRanges.push(parseCidr(freeRange));
    const advice = `network.${key} to a range that your networks do not use${freeRange ? `, such as ${freeRange}` : ""}.`;
    for (const conflict of conflicts)
      yield { path, fix: conflict.path ? `Change network.podCidrs, or set ${advice}` : `Set ${advice}`, ...conflict };
  }
}

export const overlapRules: Rule[] = [checkOverlappingRanges];
