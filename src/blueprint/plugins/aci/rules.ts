import { ACI_REQUIRED, type AciSettings } from "../../../spec/plugins/aci.ts";
import type { Issue } from "../../../spec/problem.ts";
import type { Spec } from "../../../spec/schema.ts";
import { ADDRESS_BITS, cidrContains, cidrsOverlap, getFamily, getPrefixLength } from "../../../util/address.ts";

const ACI = ["network", "aci"];
/** The settings of Cloud APIC and overlay mode, whose containers Hawser does not run. */
const CLOUD_OPTION =
  /^(ep-registry|opflex-mode|subnet-domain-name|kafka-.*|gbp-.*|overlay-.*|opflex-server-.*|capic.*)$/;

export function* checkAci(spec: Spec): Iterable<Issue> {
  const { plugin, aci } = spec.network;
  if (plugin !== "aci") return;
  yield* checkCloudOptions(spec);
  if (!aci) {
    yield { path: ACI, message: "aci requires the fabric settings", fix: `Set ${ACI_REQUIRED.join(", ")}.` };
    return;
  }
  yield* checkRanges(spec, aci);
  yield* checkVlansAndPorts(aci);
}

function* checkCloudOptions(spec: Spec): Iterable<Issue> {
  const baseIssue = { message: "this is a cloud option, and aci runs only on a fabric of your own", fix: "Remove it." };
  if (spec.kubernetes.cloudProvider !== "none") yield { ...baseIssue, path: ["kubernetes", "cloudProvider"] };
  if (spec.aws) yield { ...baseIssue, path: ["aws"] };
  for (const document of ["controllerConfig", "hostAgentConfig"] as const) {
    for (const key of Object.keys(spec.network.aci?.[document] ?? {})) {
      if (CLOUD_OPTION.test(key.replaceAll("_", "-"))) yield { ...baseIssue, path: [...ACI, document, key] };
    }
  }
}

function* checkRanges({ network, nodes }: Spec, aci: AciSettings): Iterable<Issue> {
  const usedRanges = (["podCidrs", "serviceCidrs"] as const).flatMap((key) =>
    network[key].map((cidr) => ({ cidr, path: ["network", key] as Issue["path"] })),
  );
  for (const key of ["nodeSubnets", "externDynamic", "externStatic", "nodeServiceSubnet"] as const) {
    const path = [...ACI, key];
    for (const cidr of [aci[key]].flat()) {
      const other = usedRanges.find((range) => cidrsOverlap(range.cidr, cidr));
      if (other) {
        const message = `${cidr} overlaps ${other.cidr}, of ${other.path.join(".")}`;
        yield { path, message, fix: "Give each its own range.", uses: [other.path] };
      }
      if (ADDRESS_BITS[getFamily(cidr)] - getPrefixLength(cidr) < 2) {
        yield { path, message: `${cidr} has no address besides its gateway`, fix: "Use a larger range." };
      }
      usedRanges.push({ cidr, path });
    }
  }
  for (const [index, { name, internalAddress }] of nodes.entries()) {
    const [address] = internalAddress;
    if (!address || aci.nodeSubnets.some((cidr) => cidrContains(cidr, address))) continue;
    yield {
      path: ["nodes", index, "internalAddress"],
      message: `${name} is at ${address}, outside network.aci.nodeSubnets`,
      fix: "Set internalAddress to its address on the fabric.",
      uses: [
        [...ACI, "nodeSubnets"],
        ["nodes", index, "address"],
      ],
    };
  }
}

function* checkVlansAndPorts(aci: AciSettings): Iterable<Issue> {
  const vlans = ["kubeApiVlan", "serviceVlan", "infraVlan"] as const;
  for (const key of vlans) {
    const first = vlans.find((other) => aci[other] === aci[key]) ?? key;
    if (first === key) continue;
    yield {
      path: [...ACI, key],
      message: `VLAN ${aci[key]} is also ${first}`,
      fix: "Give each its own.",
      uses: [[...ACI, first]],
    };
  }
  const { snatPortRangeStart: start, snatPortRangeEnd: end, snatPortsPerNode: portsPerNode } = aci;
  if (end - start + 1 < portsPerNode) {
    yield {
      path: [...ACI, "snatPortsPerNode"],
      message: `${portsPerNode} ports do not fit between ${start} and ${end}`,
      fix: "Widen the range, or give each node fewer.",
      uses: ["snatPortRangeStart", "snatPortRangeEnd"].map((key) => [...ACI, key]),
    };
  }
}
