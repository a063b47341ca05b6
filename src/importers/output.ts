import { isEqual, isPlainObject } from "es-toolkit";
import { Document, isScalar, visit } from "yaml";
import { DEFAULT_NODE_PREFIX } from "../spec/fields/network.ts";
import { quoteValue } from "../spec/problem.ts";
import { clusterSchema, toSchemaOrder } from "../spec/schema.ts";
import { getShape } from "../spec/shape.ts";
import { getFamily } from "../util/address.ts";
import type { Draft, DraftNode } from "./draft.ts";
import { type ImportKind, KIND_NAMES } from "./kinds.ts";
import { toNearestName } from "./nodes.ts";

type Mapping = Record<string, unknown>;

/** The draft as the text of a cluster.yaml. */
export function formatClusterFile(draft: Draft, kind: ImportKind): string {
  const cluster: Mapping = {};
  for (const [field, { value }] of draft.fields) setAtPath(cluster, field.split("."), value);
  const sharedFields = findSharedFields(draft);
  for (const [field, value] of sharedFields) setAtPath(cluster, field.split("."), value);
  setAtPath(cluster, ["network", "nodePrefix"], getNodePrefixes(draft));
  const { ssh, nodes } = withSharedSsh(
    draft.nodes.map((node) => withNodeFields(draft, node, sharedFields)),
    draft.options,
  );
  const all = {
    ...(pruneEmpty({ ...cluster, ssh }) as Mapping),
    apiVersion: "hawser/v1",
    name: getClusterName(draft, kind),
    nodes,
  };
  // Quoted wherever YAML 1.1 would read something else, such as `no` or 0644.
  const options = { aliasDuplicateObjects: false, compat: "yaml-1.1" } as const;
  const document = new Document(toSchemaOrder(all, getShape(clusterSchema)), options);
  visit(document, {
    Seq(_, list) {
      // YAML 1.1 parsers reject [::/0].
      const canUseFlowStyle = (item: unknown): boolean => isScalar(item) && !String(item.value).startsWith(":");
      list.flow = list.items.length <= 4 && list.items.every(canUseFlowStyle);
    },
  });
  const text = document.toString({ flowCollectionPadding: false, lineWidth: 0 });
  return `# Imported from ${KIND_NAMES[kind]}.\n${text.replace(/^(?!apiVersion|name|profile)\w+:/gm, "\n$&")}`;
}

/** The node fields that have one value on every node. They are written once, for the cluster. */
function findSharedFields({ nodes, nodeFields }: Draft): Map<string, unknown> {
  const allFields = nodes.map((node) => nodeFields.get(node));
  const entries = [...(allFields[0] ?? [])].map(([field, { value }]) => [field, value] as const);
  return new Map(
    entries.filter(([field, value]) => allFields.every((fields) => isEqual(fields?.get(field)?.value, value))),
  );
}

function withNodeFields({ nodeFields }: Draft, node: DraftNode, sharedFields: Map<string, unknown>): DraftNode {
  const ownFields: Mapping = {};
  for (const [field, { value }] of nodeFields.get(node) ?? []) {
    // A node's `sysctls` are not below a key `hosts`.
    if (!sharedFields.has(field)) setAtPath(ownFields, field.replace(/^hosts\./, "").split("."), value);
  }
  return { ...node, ...ownFields };
}

function setAtPath(parent: Mapping, [key = "", ...rest]: string[], value: unknown): void {
  const existing = Object.hasOwn(parent, key) && isPlainObject(parent[key]) ? parent[key] : {};
  if (rest.length > 0) setAtPath(existing, rest, value);
  parent[key] = rest.length > 0 ? existing : isPlainObject(value) ? { ...existing, ...value } : value;
}

/** Drops what is unset, and the lists and mappings that this leaves empty. */
function pruneEmpty(value: unknown): unknown {
  if (Array.isArray(value)) return value.length > 0 ? value.map(pruneEmpty) : undefined;
  if (!isPlainObject(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, pruneEmpty(item)]);
  const retained = entries.filter(([, item]) => item !== undefined);
  return retained.length > 0 ? Object.fromEntries(retained) : undefined;
}

function getClusterName(draft: Draft, kind: ImportKind): string {
  const originalName = String(draft.value("name"));
  const name = toNearestName(originalName)?.replaceAll(".", "-") ?? `${kind}-cluster`;
  if (!draft.options.name && name !== originalName) {
    draft.fields
      .get("name")
      ?.from?.note(
        `${quoteValue(originalName)} is not a valid cluster name, so it becomes ${name}; --name sets another`,
      );
  }
  return draft.options.name ?? name;
}

function getNodePrefixes(draft: Draft): number[] | undefined {
  const families = draft.list("network.podCidrs").map(getFamily);
  const prefixes = (families.length > 0 ? families : [4 as const]).map((family) => ({
    prefix: draft.nodePrefix[family] ?? DEFAULT_NODE_PREFIX[family],
    defaultPrefix: DEFAULT_NODE_PREFIX[family],
  }));
  return prefixes.some(({ prefix, defaultPrefix }) => prefix !== defaultPrefix)
    ? prefixes.map(({ prefix }) => prefix)
    : undefined;
}

/** Moves an SSH setting that every node has to the top level, with its most common value. */
function withSharedSsh(nodes: DraftNode[], options: Draft["options"]): { ssh: Mapping; nodes: unknown[] } {
  const overrides: Mapping = { user: options.sshUser, key: options.sshKey };
  const ssh = { ...overrides };
  for (const key of Object.keys(nodes[0]?.ssh ?? {})) ssh[key] ??= findMostCommon(nodes.map((node) => node.ssh?.[key]));
  const isNodeOverride = ([key, value]: [string, unknown]): boolean =>
    overrides[key] === undefined && JSON.stringify(value) !== JSON.stringify(ssh[key]);
  const toOutputNode = (node: DraftNode): unknown =>
    pruneEmpty({
      ...node,
      internalAddress: compactInternalAddress(node),
      ssh: Object.fromEntries(Object.entries(node.ssh ?? {}).filter(isNodeOverride)),
    });
  return { ssh, nodes: nodes.map(toOutputNode) };
}

function findMostCommon(values: unknown[]): unknown {
  if (values.includes(undefined)) return undefined;
  const counts = new Map<string, number>();
  let best: { value?: unknown; count: number } = { count: 0 };
  for (const value of values) {
    const count = (counts.get(JSON.stringify(value)) ?? 0) + 1;
    counts.set(JSON.stringify(value), count);
    if (count > best.count) best = { value, count };
  }
  return best.value;
}

function compactInternalAddress({ address, internalAddress = [] }: DraftNode): unknown {
  const [first, second] = internalAddress;
  return second ? internalAddress : first === address ? undefined : first;
}
