import type { MeshConfig } from "../../../protocol/agent-config.ts";
import { syncRoutes } from "./iproute.ts";
import { findInSameFamily, type MeshPeer } from "./peers.ts";

/** Each subnet is routed to its node's address of the same family. The kernel refuses one that is not on the link. */
export function syncHostRoutes(config: MeshConfig, peers: MeshPeer[]): Promise<void> {
  const routes = peers.flatMap(({ subnets, addresses }) =>
    subnets.map((dst) => ({ dst, gateway: findInSameFamily(addresses, dst), dev: config.interface })),
  );
  return syncRoutes(routes.filter(({ gateway }) => gateway));
}
