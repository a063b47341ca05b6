import { isDeepStrictEqual } from "node:util";
import type { V1Node } from "@kubernetes/client-node";
import { buildIngressRules, listHostSources } from "../../../blueprint/components/cis/host-sources.ts";
import { toNodeInfo } from "../../../blueprint/node-info.ts";
import { MANAGED_LABEL } from "../../../blueprint/objects.ts";
import type { HostPolicyConfig } from "../../../protocol/agent-config.ts";
import type { ControllerContext } from "../context.ts";

interface Policy {
  metadata: { labels?: Record<string, string>; resourceVersion: string };
  spec: { ingress?: unknown[] };
}

/** `up` creates and prunes the policies, without a rule. This controller writes only the rule. */
export function startHostPolicy(config: HostPolicyConfig, { kube, watch, reconcile }: ControllerContext): void {
  // Not `context.nodes`, which is first read from disk and may then include deleted nodes.
  const sources = watch("/api/v1/nodes", (node: V1Node) =>
    listHostSources(config, toNodeInfo(node), node.metadata?.annotations),
  );
  for (const namespace of config.namespaces) {
    const path = `/apis/networking.k8s.io/v1/namespaces/${namespace}/networkpolicies/${config.name}`;
    const requeue = reconcile(`${namespace}/${config.name}`, [sources], async () => {
      if (!sources.current) return;
      const { metadata, spec } = await kube.request<Policy>({ method: "GET", path });
      const ingress = buildIngressRules([...sources.current.values()].flat());
      if (metadata.labels?.[MANAGED_LABEL] !== "true" || isDeepStrictEqual(spec.ingress ?? [], ingress)) return;
      // Another control plane may have patched it first, with an older list.
      if (!(await kube.patchUnlessChanged(path, metadata.resourceVersion, { spec: { ingress } }))) requeue();
    });
  }
}
