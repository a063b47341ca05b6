import { getFamily, isUnicast } from "../../util/address.ts";
import { deriveNodeName, type NodeSpec } from "../fields/nodes.ts";
import { CONTROL_PLANE_ROLE, parseTaint } from "../labels.ts";
import type { Issue, Path } from "../problem.ts";
import type { Spec } from "../schema.ts";
import type { Rule } from "./rule.ts";

function* checkRoles({ nodes }: Spec): Iterable<Issue> {
  const controlPlaneCount = nodes.filter((node) => node.roles.includes("control-plane")).length;
  const baseIssue = { path: ["nodes"], uses: nodes.map((_, index) => ["nodes", index, "roles"]) };
  if (controlPlaneCount === 0) {
    yield {
      ...baseIssue,
      message: "no node is a control plane",
      fix: "Give one or three nodes `roles: [control-plane]`.",
    };
  } else if (controlPlaneCount % 2 === 0) {
    const message = `${controlPlaneCount} control planes survive no more failures than ${controlPlaneCount - 1}, since etcd needs a majority`;
    yield {
      ...baseIssue,
      severity: "warning",
      message,
      fix: `Use ${controlPlaneCount - 1} or ${controlPlaneCount + 1}.`,
    };
  }
  if (!nodes.some((node) => node.roles.includes("worker"))) {
    const message = "no node is a worker, so workload pods cannot be scheduled";
    yield { ...baseIssue, severity: "warning", message, fix: "Add a worker, or use `roles: [control-plane, worker]`." };
  }
}

/** The fields that a node's cluster address comes from. */
export function listAddressFields(index: number): Path[] {
  return ["address", "internalAddress"].map((field) => ["nodes", index, field]);
}

/** Hosts behind one address differ by port, and hosts on separate networks by bastion. */
function formatDestination({ address, ssh }: NodeSpec): string {
  const port = (ssh.port ?? 22) === 22 ? "" : ` port ${ssh.port}`;
  return `${address.toLowerCase().replace(/\.$/, "")}${port}${ssh.bastion ? ` via ${ssh.bastion.address}` : ""}`;
}

interface UniqueValue {
  field: string;
  value: string;
  /** Whether `value` is derived from the node's address. */
  isDerived?: boolean;
}

function listUniqueValues(node: NodeSpec): UniqueValue[] {
  return [
    { field: "address", value: formatDestination(node) },
    { field: "name", value: node.name, isDerived: node.name === deriveNodeName(node.address) },
    ...node.internalAddress.map((value) => ({ field: "internalAddress", value, isDerived: value === node.address })),
    ...(node.index === undefined ? [] : [{ field: "index", value: String(node.index) }]),
    ...(node.providerId ? [{ field: "providerId", value: node.providerId }] : []),
  ];
}

function listSourcePaths({ field, isDerived }: UniqueValue, index: number): Path[] {
  const nodePaths = (isDerived ? [field, "address"] : [field]).map((key) => ["nodes", index, key]);
  const sshPaths = ["port", "bastion"].flatMap((key) => [
    ["ssh", key],
    ["nodes", index, "ssh", key],
  ]);
  return field === "address" ? [...nodePaths, ...sshPaths] : nodePaths;
}

function* checkDuplicates({ nodes }: Spec): Iterable<Issue> {
  const owners = new Map<string, { index: number; uniqueValue: UniqueValue }>();
  for (const [index, node] of nodes.entries()) {
    let hasDuplicateAddress = false;
    for (const uniqueValue of listUniqueValues(node)) {
      const { field, value, isDerived } = uniqueValue;
      const owner = owners.get(`${field} ${value}`) ?? { index, uniqueValue };
      owners.set(`${field} ${value}`, owner);
      if (owner.index === index || (hasDuplicateAddress && isDerived)) continue;
      hasDuplicateAddress ||= field === "address";
      yield {
        path: ["nodes", index, field],
        message: `${value} is also the ${field} of nodes[${owner.index}]`,
        fix: `Give each node its own ${field}.`,
        uses: [...listSourcePaths(uniqueValue, index), ...listSourcePaths(owner.uniqueValue, owner.index)],
      };
    }
  }
}

function* checkDuplicateHostKeys({ nodes }: Spec): Iterable<Issue> {
  const owners = new Map<string, string>();
  for (const [index, { name, hostKey }] of nodes.entries()) {
    if (!hostKey) continue;
    const owner = owners.get(hostKey);
    if (!owner) owners.set(hostKey, name);
    else {
      yield {
        severity: "warning",
        path: ["nodes", index, "hostKey"],
        message: `${name} has the same host key as ${owner}, so they are one machine or clones of one image`,
        fix: "On a clone, make new SSH host keys and a new /etc/machine-id.",
      };
    }
  }
}

function* checkInternalAddresses({ nodes, network }: Spec): Iterable<Issue> {
  const podFamilies = network.podCidrs.map(getFamily);
  for (const [index, { name, internalAddress }] of nodes.entries()) {
    const baseIssue = { path: ["nodes", index, "internalAddress"], uses: listAddressFields(index) };
    const podFamilyIssue = { ...baseIssue, uses: [...baseIssue.uses, ["network", "podCidrs"]] };
    const [first, second] = internalAddress.map(getFamily);
    const unreachable = internalAddress.find((address) => !isUnicast(address));
    if (unreachable) {
      const fix = "Set internalAddress to the host's address on the network between the nodes.";
      yield { ...baseIssue, message: `other nodes cannot reach ${name} at ${unreachable}`, fix };
    } else if (first && first === second) {
      yield { ...baseIssue, message: `${name} has two IPv${first} addresses`, fix: "Give at most one of each family." };
    } else if (first && first !== podFamilies[0]) {
      yield {
        ...podFamilyIssue,
        message: `${name} starts with the IPv${first} address ${internalAddress[0]}, but the primary family is IPv${podFamilies[0]}, from ${network.podCidrs[0]}`,
        fix: "etcd and the API use the first address. Put the same family first for nodes, podCidrs and serviceCidrs.",
      };
    } else if (first && !second && podFamilies[1] && podFamilies[1] !== first) {
      const message = `${name} has no IPv${podFamilies[1]} address, though the cluster is dual-stack`;
      yield { ...podFamilyIssue, severity: "warning", message, fix: "List one of each family in internalAddress." };
    }
  }
}

function* checkLabelsAndTaints({ nodes }: Spec): Iterable<Issue> {
  for (const [index, node] of nodes.entries()) {
    if (CONTROL_PLANE_ROLE in node.labels && !node.roles.includes("control-plane")) {
      yield {
        path: ["nodes", index, "labels", CONTROL_PLANE_ROLE],
        message: `this label would make kubeadm treat ${node.name} as a control plane`,
        fix: "Remove it, or use `roles: [control-plane]`.",
        uses: [["nodes", index, "roles"]],
      };
    }
    const seen = new Set<string>();
    for (const [taintIndex, { key, effect }] of node.taints.map(parseTaint).entries()) {
      if (seen.has(`${key}:${effect}`)) {
        const path = ["nodes", index, "taints", taintIndex];
        yield { path, message: `${key} is tainted ${effect} twice`, fix: "Keep one." };
      }
      seen.add(`${key}:${effect}`);
    }
  }
}

export const nodeRules: Rule[] = [
  checkRoles,
  checkDuplicates,
  checkDuplicateHostKeys,
  checkInternalAddresses,
  checkLabelsAndTaints,
];
