/** Optional features that an inventory turns on. */
import { convertZone } from "../dns.ts";
import type { Draft } from "../draft.ts";
import { convertFlagEntries } from "../flags.ts";
import { enableGatewayApi } from "../objects.ts";
import { convertLogin, convertMirrors, convertTls } from "../registries.ts";
import type { Lookup } from "./variables.ts";

const OIDC_FLAGS: [flag: string, variable: string][] = [
  ["oidc-issuer-url", "kube_oidc_url"],
  ["oidc-client-id", "kube_oidc_client_id"],
  ["oidc-username-claim", "kube_oidc_username_claim"],
  ["oidc-username-prefix", "kube_oidc_username_prefix"],
  ["oidc-groups-claim", "kube_oidc_groups_claim"],
  ["oidc-groups-prefix", "kube_oidc_groups_prefix"],
  ["oidc-ca-file", "kube_oidc_ca_cert"],
  ["oidc-ca-file", "kube_oidc_ca_file"],
];

/** Call after `ingress.controller` is set. */
export function convertFeatures(draft: Draft, get: Lookup): void {
  draft.assume({ "metricsServer.enabled": get("metrics_server_enabled").flag() ?? false });
  if (get("kube_oidc_auth").flag()) {
    const entries = OIDC_FLAGS.map(([flag, variable]) => [flag, get(variable)] as const);
    convertFlagEntries(draft, "apiServer", entries);
  }
  if (get("local_path_provisioner_enabled").flag()) convertLocalPath(draft, get);
  const gatewayApi = get("gateway_api_enabled");
  if (gatewayApi.flag()) enableGatewayApi(draft, gatewayApi);
  convertZones(draft, get);
  convertRegistries(draft, get);
}

function convertLocalPath(draft: Draft, get: Lookup): void {
  const directory = get("local_path_provisioner_claim_root").text() ?? "/opt/local-path-provisioner";
  draft.assume({ "storage.localPath.enabled": true, "storage.localPath.directory": directory.replace(/\/$/, "") });
  const className = get("local_path_provisioner_storage_class");
  if (className.text() !== "local-path")
    className.skip("the class is named local-path; update the claims that name yours", "high");
  const reclaimPolicy = get("local_path_provisioner_reclaim_policy");
  if (reclaimPolicy.text() !== "Delete")
    reclaimPolicy.skip("local-path deletes a volume with its claim; add a class of your own under addons", "high");
}

function convertZones(draft: Draft, get: Lookup): void {
  const hasNodeLocalDns = get("enable_nodelocaldns").flag() !== false;
  for (const variable of ["coredns_external_zones", ...(hasNodeLocalDns ? ["nodelocaldns_external_zones"] : [])]) {
    for (const entry of get(variable).items()) {
      const resolvers = entry.get("nameservers").texts();
      for (const zone of entry.get("zones").texts()) convertZone(draft, entry, zone, resolvers);
      entry.get("cache").accept();
    }
  }
}

function convertRegistries(draft: Draft, get: Lookup): void {
  for (const entry of get("containerd_registries_mirrors").items()) {
    const registry = entry.get("prefix").text();
    if (!registry) continue;
    for (const mirror of entry.get("mirrors").items()) {
      const url = mirror.get("host").text();
      if (!url) continue;
      convertMirrors(draft, registry, mirror.get("host"));
      mirror.get("capabilities").accept();
      if (url.startsWith("http:")) mirror.get("skip_verify").accept();
      else convertTls(draft, url, mirror.get("ca"), mirror.get("skip_verify"));
    }
  }
  // The variables of earlier releases.
  for (const variable of ["containerd_registries", "containerd_insecure_registries"])
    for (const [registry, urls] of get(variable).entries()) convertMirrors(draft, registry, urls);
  if (get("container_manager").text() === "docker") convertMirrors(draft, "docker.io", get("docker_registry_mirrors"));
  for (const login of get("containerd_registry_auth").items()) {
    const registry = login.get("registry").text();
    if (registry) convertLogin(draft, registry, login.get("username"), login.get("password"));
  }
}
