import type { Link, Machine } from "../agent/rpc/handlers/machine.ts";
import type { HostState } from "../agent/rpc/handlers/observe.ts";
import { toArch } from "../artifacts/architecture.ts";
import { isForJoinedNodes } from "../blueprint/components/joined-nodes.ts";
import type { Facts } from "../blueprint/types.ts";
import { usesVpcPodAddresses } from "../firewall/flow.ts";
import { getObjectName } from "../kube/nodes.ts";
import { isFloatingAddress } from "../spec/floating-addresses.ts";
import { isWindows, type NodeSpec, type Spec } from "../spec/index.ts";
import type { HostFacts } from "../state/host-facts.ts";
import {
  ADDRESS_BITS,
  cidrContains,
  type Family,
  getFamily,
  getNetworkCidr,
  getPrefixLength,
  toCanonicalAddress,
} from "../util/address.ts";
import { combineErrors, HawserError, withErrorContext } from "../util/errors.ts";
import type { ObservedState } from "./observe.ts";

/** The host has no interface or address that the cluster can use. */
export class AddressError extends HawserError {}

const stripPrefixLength = (cidr: string): string => toCanonicalAddress(cidr.replace(/\/.*/, ""));
const hasAddress = (link: Link, address: string): boolean =>
  link.addresses.some((cidr) => stripPrefixLength(cidr) === address);

/** An unreachable host retains its recorded facts, so that the other hosts' blueprints do not change. */
export function collectFacts(spec: Spec, observed: ObservedState, local: Omit<Facts, "hosts" | "livePodCidrs">): Facts {
  const hosts: Record<string, HostFacts> = {};
  const problems: unknown[] = [];
  const addressOwners = new Map<string, string>();
  for (const node of spec.nodes.filter((node) => !isWindows(node))) {
    try {
      const state = observed.states.get(node.name);
      const facts = state ? collectHostFacts(spec, node, state) : observed.applied?.nodes[node.name]?.facts;
      if (!facts) throw observed.failures.get(node.name);
      for (const address of facts.addresses) checkAddress(spec, address, addressOwners.get(address));
      for (const address of facts.addresses) addressOwners.set(address, node.name);
      hosts[node.name] = facts;
    } catch (error) {
      problems.push(withErrorContext(node.name, error));
    }
  }
  if (problems.length > 0) throw combineErrors(problems);
  const enrolled = [...observed.states].flatMap(([name, { record }]) =>
    record?.node?.name === name ? [[name, record.node.podCidrs]] : [],
  );
  const recorded = Object.entries(observed.applied?.nodes ?? {}).map(([name, { podCidrs }]) => [name, podCidrs]);
  const live = (observed.cluster?.nodes ?? []).flatMap((node) =>
    node.spec?.podCIDRs ? [[getObjectName(node), node.spec.podCIDRs]] : [],
  );
  const livePodCidrs = Object.fromEntries([...enrolled, ...recorded, ...live]);
  return { ...local, hosts, livePodCidrs, hasJoinedNodes: hasJoinedNodes(spec, observed) };
}

function hasJoinedNodes({ nodes }: Spec, { applied, cluster }: ObservedState): boolean {
  if (!applied?.objects.some(isForJoinedNodes)) return false;
  const known = new Set([...nodes.map(({ name }) => name), ...Object.keys(applied.nodes)]);
  return cluster?.nodes.some((node) => !known.has(getObjectName(node))) ?? true;
}

function checkAddress({ network }: Spec, address: string, owner: string | undefined): void {
  if (owner) {
    throw new AddressError(`the cluster address ${address} is also ${owner}'s`, {
      fix: "Set internalAddress, or network.interface, to the network that the hosts share.",
    });
  }
  const range = [...network.podCidrs, ...network.serviceCidrs].find((range) => cidrContains(range, address));
  if (range)
    throw new HawserError(`address ${address} is in the cluster's range ${range}`, {
      fix: "Choose another range under network.",
    });
}

export function collectHostFacts(
  spec: Spec,
  node: NodeSpec,
  { machine: observedMachine, record, unmanagedContainerd }: HostState,
): HostFacts {
  const machine = withoutFloatingAddresses(spec, observedMachine);
  if (!machine.systemd)
    throw new HawserError("the host does not run systemd", { fix: "Use a distribution that does." });
  if (machine.loopbackResolver && spec.dns.upstreams.length === 0) {
    throw new HawserError("the host resolves names only through a loopback address, which pods cannot reach", {
      fix: "Set dns.upstreams.",
    });
  }
  // The SSH address is used as the internal address only if the host has it, which is not the case behind NAT.
  const declared = node.internalAddress.filter((address) => address !== node.address);
  const preferred = [...node.internalAddress, ...(record?.node?.addresses ?? [])];
  const link = selectLink(spec, machine, declared, preferred);
  const selectAddress = (family: Family): string => {
    const linkAddresses = link.addresses.map(stripPrefixLength).filter((address) => getFamily(address) === family);
    const address = [...declared, ...preferred.filter((a) => linkAddresses.includes(a)), ...linkAddresses].find(
      (a) => getFamily(a) === family,
    );
    if (address && machine.links.some((link) => hasAddress(link, address))) return address;
    const problem = address
      ? `the host does not have its internalAddress ${address}`
      : `${link.name} has no IPv${family} address`;
    throw new AddressError(problem, { fix: `The host has ${describeLinks(machine)}.` });
  };
  return {
    arch: toArch(machine.architecture),
    addresses: spec.network.podCidrs.map(getFamily).map(selectAddress),
    link: { name: link.name, mtu: link.mtu, networks: [...new Set(link.addresses.map(getNetworkCidr))] },
    resolvConf: machine.resolvConf,
    securityModule: machine.securityModule,
    lacksWireguard: machine.lacksWireguard,
    advertisedLinks: machine.links
      .filter(({ name, advertised }) => advertised && [link.name, machine.defaultLink].includes(name))
      .map(({ name }) => name),
    ...(usesVpcPodAddresses(spec) && { hostLinks: listHostLinks(machine, link, node) }),
    unmanagedContainerd,
  };
}

function listHostLinks({ links, defaultLink }: Machine, clusterLink: Link, node: NodeSpec): HostFacts["hostLinks"] {
  return links
    .filter((link) => link === clusterLink || link.name === defaultLink || hasAddress(link, node.address))
    .map(({ name, mac }) => ({ name, mac }));
}

/** The agent leaves out those that it manages. These are another program's, such as one that Hawser is to replace. */
function withoutFloatingAddresses(spec: Spec, machine: Machine): Machine {
  const isFloating = (cidr: string): boolean =>
    getPrefixLength(cidr) === ADDRESS_BITS[getFamily(cidr)] && isFloatingAddress(spec, stripPrefixLength(cidr));
  return {
    ...machine,
    links: machine.links.map((link) => ({ ...link, addresses: link.addresses.filter((cidr) => !isFloating(cidr)) })),
  };
}

function selectLink({ network }: Spec, machine: Machine, declared: string[], preferred: string[]): Link {
  const pattern = network.interfaceRegex && new RegExp(network.interfaceRegex);
  const interfaceSelector = network.interface ?? network.interfaceRegex;
  const candidates = machine.links.filter(
    ({ name }) => !interfaceSelector || (pattern ? pattern.test(name) : name === interfaceSelector),
  );
  const link =
    preferred.map((address) => candidates.find((link) => hasAddress(link, address))).find(Boolean) ??
    (interfaceSelector ? candidates[0] : candidates.find(({ name }) => name === machine.defaultLink));
  const fix = `The host has ${describeLinks(machine)}. Set internalAddress or network.interface to one of these.`;
  if (!link)
    throw new AddressError(
      interfaceSelector
        ? `no interface with an address matches ${interfaceSelector}`
        : "cannot determine the cluster interface",
      { fix },
    );
  const [primary] = declared;
  if (primary && !hasAddress(link, primary)) {
    throw new AddressError(`internalAddress ${primary} is not on ${interfaceSelector ? link.name : "any interface"}`, {
      fix,
    });
  }
  return link;
}

function describeLinks({ links }: Machine): string {
  return links.map(({ name, addresses }) => `${addresses.join(" and ")} on ${name}`).join(", ") || "no address";
}
