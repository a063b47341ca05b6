import type { Role } from "../spec/index.ts";
import { quoteValue } from "../spec/problem.ts";
import { convertRanges, convertVersion } from "./common.ts";
import type { Draft, DraftNode } from "./draft.ts";
import { parseLabels, parseTaints, readInternalAddresses, readKeyPath, readSshPort, toNodeName } from "./nodes.ts";
import { findFirstSet, type Setting } from "./setting.ts";
import { createWrongKindError, parseMapping, readSource, requireSinglePath } from "./source.ts";

const FORMAT_FIX =
  'Add output "nodes", a list of { name, address, roles }, and save all of `terraform output -json`; see docs/migration.md.';

export async function importTerraform(paths: string[], draft: Draft): Promise<void> {
  const source = await readSource(requireSinglePath(paths, "terraform"));
  if (/^\s*\[\s*["{]/.test(source.text))
    throw createWrongKindError(source, "terraform", "the input is a single output's value", FORMAT_FIX);
  const { value: outputs } = parseMapping(source, "terraform", draft);
  if (outputs.has("terraform_version"))
    throw createWrongKindError(source, "terraform", "the input is a state or a plan", FORMAT_FIX);
  // Each output is { sensitive, type, value }.
  const values = [...outputs].flatMap(([name, { value }]) => {
    const inner = value instanceof Map ? value.get("value") : undefined;
    return inner ? [[name, inner] as const] : [];
  });
  const root = draft.open({ value: new Map(values) }, source);
  const nodeOutput = root.get("nodes");
  if (!nodeOutput.isSet)
    throw createWrongKindError(
      source,
      "terraform",
      "the input has no output named nodes, or that is empty",
      FORMAT_FIX,
    );

  const isMapping = nodeOutput.tree.value instanceof Map;
  for (const [key, node] of isMapping
    ? nodeOutput.entries()
    : nodeOutput.items().map((item) => [undefined, item] as const)) {
    // An instance in a private subnet has "" for its public address.
    const address = node.get("address").text() ?? node.get("internal_address").texts()[0];
    if (!address) throw createWrongKindError(source, "terraform", `${node.name} has no address`, FORMAT_FIX);
    const name = node.get("name").text() ?? key;
    const found = { name: name && toNodeName(name, node), address, ...readNodeFields(node, root) };
    if (found.roles.length > 0) draft.nodes.push(found);
    else node.skip("the host has neither the control-plane nor the worker role");
  }
  draft.assume({ name: "terraform" });
  draft.carryAll("text", {
    name: root.get("cluster_name"),
    "kubernetes.endpoint": root.get("api_endpoint"),
    "kubernetes.virtualIp": root.get("virtual_ip"),
    "aws.region": root.get("aws_region"),
  });
  if (draft.value("aws.region")) draft.carryAll("text", { "aws.vpcId": root.get("vpc_id") });
  draft.carryAll("texts", { "loadBalancer.addresses": root.get("load_balancer_addresses") });
  convertVersion(draft, root.get("kubernetes_version"));
  convertRanges(draft, "network.podCidrs", root.get("pod_cidrs"));
  convertRanges(draft, "network.serviceCidrs", root.get("service_cidrs"));
  draft.listUnread([
    [/^vpc_id$/, "vpc_id requires the output aws_region"],
    [/^(ssh_user|ssh_port|ssh_key_path|bastion)$/, "every node overrides this output"],
    [/./, "Hawser does not read this output or attribute"],
  ]);
}

function readNodeFields(node: Setting, root: Setting): Omit<DraftNode, "address"> {
  const getSetting = (key: string): Setting => (node.get(key).isSet ? node : root).get(key);
  return {
    internalAddress: readInternalAddresses(node.get("internal_address")),
    roles: parseRoles(findFirstSet(node.get("roles"), node.get("role"))),
    os: node.get("os").text(),
    instanceId: node.get("instance_id").text(),
    providerId: node.get("provider_id").text(),
    labels: parseLabels(node.get("labels")),
    taints: parseTaints(node.get("taints")),
    ssh: {
      user: getSetting("ssh_user").text(),
      port: readSshPort(getSetting("ssh_port")),
      key: readKeyPath(getSetting("ssh_key_path")),
      bastion: getSetting("bastion").text(),
    },
  };
}

function parseRoles(setting: Setting): Role[] {
  const found = setting.texts().flatMap((text): Role[] => {
    if (/^(control[-_]?plane|master)$/i.test(text)) return ["control-plane"];
    if (/^worker$/i.test(text)) return ["worker"];
    setting.note(`${quoteValue(text)} is omitted: the roles are control-plane, which includes etcd, and worker`);
    return [];
  });

  return setting.isSet ? [...new Set(found)] : ["worker"];
}
