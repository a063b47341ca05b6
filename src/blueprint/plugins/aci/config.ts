import type { NetworkSpec } from "../../../spec/index.ts";
import type { AciSettings } from "../../../spec/plugins/aci.ts";
import { getAddressAt, getFamily, parseCidr } from "../../../util/address.ts";
import { toJson } from "../../../util/formats.ts";
import { mergeSettings, type Settings } from "../../../util/merge.ts";
import { SYSTEM_NAMESPACE } from "../../objects.ts";

export const NAMESPACE = "aci-containers-system";
export const CERTIFICATE_DIRECTORY = "/usr/local/etc/aci-cert";

export const getTenant = (aci: AciSettings): string => aci.tenant ?? aci.systemId;

/** The three components' JSON documents, by their keys in the ConfigMap. */
export function buildConfiguration(network: NetworkSpec, aci: AciSettings): Record<string, string> {
  const shared = buildSharedSettings(network, aci);
  return {
    "controller-config": toJson(
      mergeSettings({ ...shared, ...buildControllerSettings(network, aci) }, aci.controllerConfig),
    ),
    "host-agent-config": toJson(
      mergeSettings({ ...shared, ...buildHostAgentSettings(network, aci) }, aci.hostAgentConfig),
    ),
    "opflex-agent-config": toJson(mergeSettings(buildOpflexAgentSettings(aci), aci.opflexConfig)),
  };
}

/** Returns `cidr` without its network address, gateway and last address. */
function toAddressPool(cidr: string): { start: string; end: string } {
  const { first, last } = parseCidr(cidr);
  return { start: getAddressAt(cidr, 2), end: getAddressAt(cidr, last - first - 1n) };
}

function buildSharedSettings(network: NetworkSpec, aci: AciSettings): Settings {
  const profile = `aci-containers-${aci.systemId}`;
  const buildEndpointGroup = (name: string): Settings => ({
    "policy-space": getTenant(aci),
    name: `${profile}|aci-containers-${name}`,
  });
  return {
    "log-level": aci.logLevel,
    "aci-prefix": aci.systemId,
    "aci-vmm-type": "Kubernetes",
    "aci-vmm-domain": aci.vmmDomain ?? aci.systemId,
    "aci-vmm-controller": aci.vmmController ?? aci.systemId,
    "aci-vrf": aci.vrfName,
    "aci-vrf-tenant": aci.vrfTenant,
    "app-profile": profile,
    "pod-subnet": network.podCidrs,
    enable_endpointslice: true,
    "default-endpoint-group": buildEndpointGroup("default"),
    "namespace-default-endpoint-group": {
      [NAMESPACE]: buildEndpointGroup("system"),
      [SYSTEM_NAMESPACE]: buildEndpointGroup("system"),
    },
  };
}

function buildControllerSettings(network: NetworkSpec, aci: AciSettings): Settings {
  const formatBridgeDomainDn = (role: string): string =>
    `uni/tn-${getTenant(aci)}/BD-aci-containers-${aci.systemId}-${role}-bd`;
  return {
    "apic-hosts": aci.apicHosts,
    "apic-username": aci.apicUserName,
    "apic-private-key-path": `${CERTIFICATE_DIRECTORY}/user.key`,
    "apic-refreshtime": "1200",
    "apic-connection-retry-limit": 5,
    "aci-policy-tenant": getTenant(aci),
    "aci-podbd-dn": formatBridgeDomainDn("pod"),
    "aci-nodebd-dn": formatBridgeDomainDn("node"),
    "aci-service-phys-dom": `${aci.systemId}-pdom`,
    "aci-service-encap": `vlan-${aci.serviceVlan}`,
    "aci-service-monitor-interval": 5,
    "aci-l3out": aci.l3out,
    "aci-ext-networks": aci.l3outExternalNetworks,
    "max-nodes-svc-graph": 32,
    "snat-contract-scope": "global",
    "pod-ip-pool": network.podCidrs.map(toAddressPool),
    "pod-subnet-chunk-size": 32,
    "extern-dynamic": aci.externDynamic,
    "service-ip-pool": aci.externDynamic.map(toAddressPool),
    "extern-static": aci.externStatic,
    "static-service-ip-pool": aci.externStatic.map(toAddressPool),
    "node-service-subnets": [aci.nodeServiceSubnet],
    "node-service-ip-pool": [toAddressPool(aci.nodeServiceSubnet)],
  };
}

function buildHostAgentSettings(network: NetworkSpec, aci: AciSettings): Settings {
  return {
    "aci-snat-namespace": NAMESPACE,
    "service-vlan": aci.serviceVlan,
    "kubeapi-vlan": aci.kubeApiVlan,
    "aci-infra-vlan": aci.infraVlan,
    "encap-type": aci.encapType,
    "node-subnet": aci.nodeSubnets,
    "enable-drop-log": true,
    // Otherwise the agent derives the MTU from the uplink, which is not the link that holds the node's address.
    ...(network.mtu !== "auto" && { "interface-mtu": network.mtu }),
    "cni-netconfig": network.podCidrs.map((subnet) => {
      const gateway = getAddressAt(subnet, 1);
      return { subnet, gateway, routes: [{ dst: getFamily(subnet) === 4 ? "0.0.0.0/0" : "::/0", gw: gateway }] };
    }),
  };
}

function buildOpflexAgentSettings(aci: AciSettings): Settings {
  // The agent reads these booleans as strings.
  const disabled = { enabled: "false" };
  const timers = { "policy-retry-delay": 10, "switch-sync-delay": 5, "switch-sync-dynamic": 10 };
  return {
    log: { level: aci.logLevel },
    opflex: { timers, notif: disabled, asyncjson: disabled },
    ovs: { asyncjson: disabled },
  };
}
