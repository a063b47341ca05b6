import type { V1Node } from "@kubernetes/client-node";

/** A Node without its large fields, mainly the image list. */
export function trimNode({ metadata, spec, status }: V1Node): V1Node {
  const { conditions, addresses, nodeInfo } = status ?? {};
  return { metadata: { ...metadata, managedFields: undefined }, spec, status: { conditions, addresses, nodeInfo } };
}

export function getObjectName(object: { metadata?: { name?: string } }): string {
  return object.metadata?.name ?? "";
}

/** Why a node is not Ready, or undefined when it is. */
export function getNotReadyReason(node: V1Node | undefined): string | undefined {
  const ready = node?.status?.conditions?.find(({ type }) => type === "Ready");
  if (ready?.status === "True") return undefined;
  return ready?.message ?? (node ? "the kubelet has not reported" : "the Node object does not exist");
}

/** False for a Node that Hawser has registered, until its kubelet first posts a status. */
export function hasReported(node: V1Node | undefined): boolean {
  return Boolean(node?.status?.nodeInfo?.kubeletVersion);
}
