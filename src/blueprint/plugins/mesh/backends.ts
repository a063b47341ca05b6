import type { MeshBackend } from "../../../protocol/agent-config.ts";
import { PATHS } from "../../../protocol/paths.ts";
import type { NetworkSpec } from "../../../spec/index.ts";
import { ADDRESS_BITS, cidrContains, type Family, getFamily, getPrefixLength } from "../../../util/address.ts";
import { HawserError } from "../../../util/errors.ts";
import { toUnit } from "../../../util/formats.ts";
import type { ClusterNode, HostPart } from "../../types.ts";
import { getTunnelSettings } from "../tunnel.ts";
import { MESH, type MeshContext, type MeshNode } from "./names.ts";

export const WIREGUARD_UNIT = "hawser-wireguard.service";

/** A transport for pod packets between nodes. */
interface Backend {
  /** Bytes added to each packet, by the family of the nodes' addresses. */
  overhead: Record<Family, number>;
  host(context: MeshContext, node: MeshNode): { backend: MeshBackend; part: HostPart };
}

const vxlan: Backend = {
  overhead: { 4: 50, 6: 70 },
  host: ({ spec }) => ({
    backend: { type: "vxlan", ...getTunnelSettings(spec.network) },
    part: { modules: ["vxlan"], cleanupTargets: { links: [MESH.vxlan] } },
  }),
};

const wireguardGo = toUnit({
  Unit: { Description: "WireGuard for Hawser's pod network", StartLimitIntervalSec: "0" },
  Service: {
    ExecStart: `/usr/bin/env wireguard-go --foreground ${MESH.wireguard}`,
    Restart: "always",
    RestartSec: "1",
  },
  Install: { WantedBy: "multi-user.target" },
});

const wireguard: Backend = {
  overhead: { 4: 60, 6: 80 },
  host({ spec }, { facts }) {
    const userspace = facts.lacksWireguard === true;
    const backend = { type: "wireguard", port: getTunnelSettings(spec.network).port, userspace } as const;
    const cleanupTargets = {
      links: [MESH.wireguard],
      routes: spec.network.podCidrs,
      paths: [MESH.privateKey, `/run/wireguard/${MESH.wireguard}.sock`],
    };
    if (!userspace) return { backend, part: { cleanupTargets, executables: ["wg"], modules: ["wireguard"] } };
    const unit = { path: `${PATHS.units}/${WIREGUARD_UNIT}`, content: wireguardGo, early: true };
    return {
      backend,
      part: { cleanupTargets, executables: ["wg", "wireguard-go"], files: [unit], units: [WIREGUARD_UNIT] },
    };
  },
};

const hostGateway: Backend = {
  overhead: { 4: 0, 6: 0 },
  host({ spec, controlPlanes: [first] }, node) {
    // Sharing a network is transitive, so one node is enough to compare against.
    if (first) requireSharedLink(node, first);
    return { backend: { type: "host-gw" }, part: { cleanupTargets: { routes: spec.network.podCidrs } } };
  },
};

function requireSharedLink({ name, facts: { link } }: MeshNode, otherNode: ClusterNode): void {
  for (const address of otherNode.facts.addresses) {
    const family = getFamily(address);
    // A full-length prefix, as DHCPv6 assigns, does not indicate which other addresses are on-link.
    const networks = link.networks.filter(
      (cidr) => getFamily(cidr) === family && getPrefixLength(cidr) < ADDRESS_BITS[family],
    );
    if (networks.length === 0 || networks.some((network) => cidrContains(network, address))) continue;
    throw new HawserError(
      `${name}: host-gw needs all nodes on one link, but ${otherNode.name} (${address}) is outside ${networks.join(" and ")} on ${link.name}`,
      { fix: "Use the vxlan or wireguard backend, which cross routers." },
    );
  }
}

export function getBackend({ backend }: NetworkSpec): Backend {
  return backend === "wireguard" ? wireguard : backend === "host-gw" ? hostGateway : vxlan;
}
