import type { NetworkSpec } from "../../spec/index.ts";
import type { HostFacts } from "../../state/host-facts.ts";
import { getFamily } from "../../util/address.ts";
import { joinLines } from "../../util/formats.ts";
import type { Component, HostFile, HostPart } from "../types.ts";

const SECURITY_MODULE_DEPENDENCIES = { selinux: "container-selinux", apparmor: "apparmor_parser" };

const getAcceptRaKey = (link: string): string => `net.ipv6.conf.${link.replaceAll(".", "/")}.accept_ra`;

/** The operating system prerequisites of every Kubernetes node. */
export const system: Component = { host: ({ spec }, { facts }) => buildSystemPart(spec.network, facts) };

export function buildSystemPart(
  network: NetworkSpec,
  facts: Pick<HostFacts, "securityModule" | "advertisedLinks">,
): HostPart {
  const families = network.podCidrs.map(getFamily);
  const securityDependencies = facts.securityModule ? [SECURITY_MODULE_DEPENDENCIES[facts.securityModule]] : [];
  return {
    executables: ["ip", "nft", "iptables", "conntrack", "tar", "gzip", ...securityDependencies],
    modules: ["overlay", "br_netfilter"],
    sysctls: {
      ...(families.includes(4) && { "net.ipv4.ip_forward": "1", "net.bridge.bridge-nf-call-iptables": "1" }),
      ...(families.includes(6) && {
        // With forwarding on, a host would otherwise ignore the router advertisements that set its default route.
        ...Object.fromEntries((facts.advertisedLinks ?? []).map((link) => [getAcceptRaKey(link), "2"])),
        "net.ipv6.conf.all.forwarding": "1",
        "net.bridge.bridge-nf-call-ip6tables": "1",
      }),
    },
  };
}

/** Persists `modules` and `sysctls` across reboots. */
export function buildKernelFiles(modules: string[], sysctls: Record<string, string>, name = "hawser"): HostFile[] {
  const settings = Object.entries(sysctls).map(([key, value]) => `${key} = ${value}`);
  return [
    { path: `/etc/modules-load.d/${name}.conf`, content: joinLines(...modules), early: true },
    // After 99-sysctl.conf, in which hardened images turn forwarding off.
    { path: `/etc/sysctl.d/99-zz-${name}.conf`, content: joinLines(...settings), early: true },
  ];
}
