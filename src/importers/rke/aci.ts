import { camelCase } from "es-toolkit";
import { parseRanges, withoutHostBits } from "../common.ts";
import type { Draft } from "../draft.ts";
import { findFirstSet, type Setting } from "../setting.ts";

/** Keys by value type. The field name is the key in camel case, unless `FIELD_NAMES` has it. */
const KEYS = {
  text: [
    ...["system_id", "apic_user_name", "encap_type", "vrf_name", "vrf_tenant", "l3out"],
    ...["tenant", "vmm_domain", "vmm_controller", "controller_log_level", "image_pull_policy"],
    ...["ovs_memory_limit", "aci_containers_memory_limit"],
  ],
  number: [
    "kube_api_vlan",
    "service_vlan",
    "infra_vlan",
    "snat_port_range_start",
    "snat_port_range_end",
    "snat_ports_per_node",
  ],
  flag: ["use_privileged_container"],
} as const;
const LISTS = ["apic_hosts", "l3out_external_networks", "node_subnet", "extern_dynamic", "extern_static"];

const FIELD_NAMES: Record<string, string> = {
  l3out: "l3out",
  l3out_external_networks: "l3outExternalNetworks",
  node_subnet: "nodeSubnets",
  node_svc_subnet: "nodeServiceSubnet",
  controller_log_level: "logLevel",
  aci_containers_memory_limit: "memoryLimit",
  use_privileged_container: "privileged",
};

/** In `network.options` a key is `aci_KEY`, except for these. */
const OPTION_NAMES: Record<string, string> = {
  system_id: "system_identifier",
  extern_dynamic: "dynamic_external_subnet",
  extern_static: "static_external_subnet",
  node_svc_subnet: "service_graph_subnet",
  kube_api_vlan: "kubeapi_vlan",
};

export function convertAci(draft: Draft, network: Setting): void {
  const getSetting = (key: string): Setting =>
    findFirstSet(network.get("options", `aci_${OPTION_NAMES[key] ?? key}`), network.get("aci_network_provider", key));
  const getFieldPath = (key: string): string => `network.aci.${FIELD_NAMES[key] ?? camelCase(key)}`;
  for (const read of ["text", "number", "flag"] as const) {
    draft.carryAll(read, Object.fromEntries(KEYS[read].map((key) => [getFieldPath(key), getSetting(key)])));
  }
  for (const key of LISTS) {
    // RKE pastes these into JSON as they are, so working files have quotes inside the items.
    const items = getSetting(key)
      .texts()
      .map((item) => item.replace(/["\\]/g, "").trim());
    draft.carry(getFieldPath(key), getSetting(key), items.filter(Boolean).map(withoutHostBits));
  }
  // Its subnets are written with the gateway's address, as 10.5.0.1/24.
  draft.carry(
    getFieldPath("node_svc_subnet"),
    getSetting("node_svc_subnet"),
    parseRanges(getSetting("node_svc_subnet"))[0],
  );
  // It only labels a version of the configuration, so a new cluster can use a new value and no token need be printed.
  getSetting("token").skip(
    "tokens are never printed; this one only labels the configuration, so a new label replaces it",
  );
  draft.assume({ "network.aci.token": "imported-from-rke" });
  const secrets = {
    apic_user_key: ["apicUserKey", "APIC_USER_KEY"],
    apic_user_crt: ["apicUserCert", "APIC_USER_CERT"],
  };
  for (const [key, [name, env]] of Object.entries(secrets)) {
    getSetting(key).skip(`cluster.yaml stores no key or certificate; put its value in the environment variable ${env}`);
    draft.assume({ [`network.aci.${name}`]: { env } });
  }
}
