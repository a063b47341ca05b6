import { getFamily } from "../../../util/address.ts";
import { mergeHostParts } from "../../merge.ts";
import type { NetworkPlugin } from "../../types.ts";
import { createNodeFlow } from "../parts.ts";
import { getBackend } from "./backends.ts";
import { buildMeshPart, usesKubeRouter } from "./host.ts";
import { buildKubeRouterObjects, buildKubeRouterPart } from "./kube-router.ts";
import { buildPolicyObjects } from "./policy.ts";

/** The built-in network: a bridge on each node, and a backend between them. */
export const mesh: NetworkPlugin = {
  traits({ network }) {
    const encapsulated = network.backend !== "host-gw";
    return {
      overhead: getBackend(network).overhead[network.podCidrs.map(getFamily)[0] ?? 4],
      encapsulated,
      enforcesPolicy: true,
      hostSource: encapsulated ? "subnet-address" : "node-address",
    };
  },

  flows: ({ network: { port, backend } }) => (port && backend ? [createNodeFlow("udp", port, backend)] : []),

  objects: ({ spec }) => (usesKubeRouter(spec) ? buildKubeRouterObjects(spec) : buildPolicyObjects()),

  host: (context, node) =>
    mergeHostParts(buildMeshPart(context, node), usesKubeRouter(context.spec) ? buildKubeRouterPart(context.spec) : {}),
};
