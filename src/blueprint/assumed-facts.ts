import type { Arch } from "../artifacts/types.ts";
import type { NodeSpec, SecretRef, Spec } from "../spec/index.ts";
import type { HostFacts } from "../state/host-facts.ts";
import { getAddressAt, getFamily } from "../util/address.ts";
import type { Facts } from "./types.ts";

const PLACEHOLDER_RANGES = { 4: "198.18.0.0/15", 6: "2001:db8::/64" };

/** Describes the assumptions of `buildAssumedFacts`. */
export const ASSUMPTIONS = [
  "hosts are amd64, with no containerd, SELinux or AppArmor",
  "cluster traffic uses network.interface, or else eth0, with an MTU of 1500",
  "/etc/resolv.conf names real upstream servers",
  "no node is live, so pod subnets follow `index` and then the order of the file",
  `a node without internalAddress has a stand-in from ${PLACEHOLDER_RANGES[4]} or ${PLACEHOLDER_RANGES[6]}`,
  "secrets, CA files and the sources of hosts.files are shown as placeholders",
];

export function formatPlaceholder(reference: SecretRef): string {
  return "env" in reference ? `<secret from $${reference.env}>` : `<secret from ${reference.file}>`;
}

/** Facts for a blueprint made without contacting a host. */
export function buildAssumedFacts(spec: Spec, arch: Arch = "amd64"): Facts {
  const families = spec.network.podCidrs.map(getFamily);
  const buildHostFacts = (node: NodeSpec, index: number): HostFacts => ({
    arch,
    addresses: families.map(
      (family) =>
        node.internalAddress.find((address) => getFamily(address) === family) ??
        getAddressAt(PLACEHOLDER_RANGES[family], index + 1),
    ),
    link: { name: spec.network.interface ?? "eth0", mtu: 1500, networks: [] },
    resolvConf: "/etc/resolv.conf",
  });
  return {
    hosts: Object.fromEntries(spec.nodes.map((node, index) => [node.name, buildHostFacts(node, index)])),
    livePodCidrs: {},
    corporateCa: spec.artifacts.caFile && "<the contents of artifacts.caFile>\n",
    secret: formatPlaceholder,
    readCa: (_, fieldName) => `<the contents of ${fieldName}>\n`,
    readFile: (path) => `<the contents of ${path}>\n`,
  };
}
