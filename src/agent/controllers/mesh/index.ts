import { WIREGUARD_KEY } from "../../../blueprint/node-info.ts";
import { MESH } from "../../../blueprint/plugins/mesh/names.ts";
import type { MeshConfig } from "../../../protocol/agent-config.ts";
import { getFamily } from "../../../util/address.ts";
import { createTableReconciler } from "../../nftables.ts";
import type { ControllerContext } from "../context.ts";
import { IP } from "../policy/syntax.ts";
import { syncHostRoutes } from "./host-gw.ts";
import { listMeshPeers, type MeshPeer } from "./peers.ts";
import { syncPodMtu } from "./pod-mtu.ts";
import { syncVxlan } from "./vxlan.ts";
import { ensurePublicKey, syncWireguard } from "./wireguard.ts";

const MULTICAST = { 4: "224.0.0.0/4", 6: "ff00::/8" };

export function startMesh(config: MeshConfig, context: ControllerContext): void {
  const { node, nodes, reconcile } = context;
  const loadTable = createTableReconciler(MESH.table);
  reconcile("masquerade", [], () => loadTable(buildPostroutingChain(config)));
  reconcile("pod MTU", [], () => syncPodMtu(config.mtu));
  const syncBackend = createBackendSync(config, context);
  reconcile("mesh", [nodes], async () => {
    if (nodes.current) await syncBackend(listMeshPeers(config, node, nodes.current));
  });
}

function createBackendSync(config: MeshConfig, context: ControllerContext): (peers: MeshPeer[]) => Promise<void> {
  const { backend } = config;
  if (backend.type === "vxlan") return (peers) => syncVxlan(config, backend, peers);
  if (backend.type === "host-gw") return (peers) => syncHostRoutes(config, peers);
  const publishKey = createKeyPublisher(context);
  return async (peers) => {
    const publicKey = await ensurePublicKey();
    await syncWireguard(config, backend, publicKey, peers);
    publishKey(publicKey);
  };
}

/**
 * Reconciles the public key annotation of this Node, with the kubelet's credential, which can write to no other Node.
 */
function createKeyPublisher({ node, nodes, kubeletClient, reconcile }: ControllerContext): (publicKey: string) => void {
  let key: string | undefined;
  const requeue = reconcile("public key", [], async () => {
    if (!key || nodes.current?.find(({ name }) => name === node)?.wireguardKey === key) return;
    await kubeletClient.patch(`/api/v1/nodes/${node}`, { metadata: { annotations: { [WIREGUARD_KEY]: key } } });
  });
  return (publicKey) => {
    key = publicKey;
    requeue();
  };
}

/** NAT rules match only a connection's first packet. */
function buildPostroutingChain({ masquerade, podCidrs, serviceCidrs }: MeshConfig): string {
  const rules = podCidrs.flatMap((range) => {
    const family = getFamily(range);
    const formatMatch = (target: string): string => `${IP[family]} saddr ${range} ${IP[family]} daddr ${target}`;
    return [
      // kube-proxy has no rule for it yet. Once tracked, the connection would never get one, and would hang.
      ...serviceCidrs
        .filter((services) => getFamily(services) === family)
        .map((services) => `${formatMatch(services)} drop`),
      ...(masquerade ? [`${formatMatch(`!= { ${range}, ${MULTICAST[family]} }`)} masquerade fully-random`] : []),
    ];
  });
  return `chain postrouting {\ntype nat hook postrouting priority srcnat + 10\n${rules.join("\n")}\n}`;
}
