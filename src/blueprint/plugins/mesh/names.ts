import type { NetworkSpec, Spec } from "../../../spec/index.ts";
import type { HostFacts } from "../../../state/host-facts.ts";
import type { ClusterNode, Context } from "../../types.ts";

export const MESH = {
  bridge: "hawser0",
  vxlan: "hawser.vxlan",
  wireguard: "hawser.wg",
  table: "inet hawser_mesh",
  /** Marks the agent's routes as managed. No routing daemon uses this number. */
  routeProtocol: "72",
  /** AppArmor, where it confines `wg`, lets it read only this directory. */
  privateKey: "/etc/wireguard/hawser.key",
} as const;

/** The cluster and node fields that the mesh reads. */
export interface MeshContext extends Pick<Context, "podMtu" | "controlPlanes"> {
  spec: { network: NetworkSpec; overrides: Pick<Spec["overrides"], "kubeProxy"> };
}

export interface MeshNode extends Pick<ClusterNode, "name" | "primaryAddress" | "podCidrs"> {
  facts: Pick<HostFacts, "link" | "lacksWireguard">;
}
