/** What `hosts`, and a node's own `files` and `sysctls`, may not set. */
import { getFamily } from "../../util/address.ts";
import type { HostSettings } from "../fields/hosts.ts";
import { isWindows } from "../fields/nodes.ts";
import type { Issue, Path } from "../problem.ts";
import type { Spec } from "../schema.ts";
import type { Rule } from "./rule.ts";

const REMOVE = "Remove it.";
const USE_OVERRIDES = "Remove it and use overrides.";

type Reservation = [pattern: RegExp, reason: string, fix: string];

/** The paths that a single component manages are checked against the blueprint. */
const RESERVED_PATHS: Reservation[] = [
  [/^\/(proc|sys|dev|run|var\/run)(\/|$)/, "is not on a disk", "For a kernel parameter, use sysctls."],
  [/^\/(etc|opt|var\/lib)\/hawser(\/|$)/, "is in a directory of Hawser's own", "Choose another directory."],
  [/^\/etc\/(sysctl|modules-load)\.d\/(99-zz-)?hawser/, "is written by Hawser", "Use sysctls or modules."],
  [/^\/var\/lib\/(etcd|containerd)(\/|$)/, "is among the cluster's data", "Choose another directory."],
  [/^\/var\/lib\/kubelet(?!\/seccomp\/)(\/|$)/, "is managed by Hawser and the kubelet", USE_OVERRIDES],
  [/^\/etc\/containerd\/config\.toml$/, "is written by Hawser", USE_OVERRIDES],
  [/^\/etc\/systemd\/system\/((kubelet|containerd)\.service$|hawser-)/, "is written by Hawser", "Use a drop-in."],
  [/^\/etc\/kubernetes\/pki(\/|$)/, "is among the cluster's keys", "Choose another directory."],
  [
    /^\/etc\/kubernetes\/((super-)?admin|(bootstrap-)?kubelet|controller-manager|scheduler)\.conf$/,
    "is a kubeconfig that Hawser issues",
    REMOVE,
  ],
  [
    /^\/etc\/kubernetes\/manifests\/(etcd|api-balancer|kube-(apiserver|controller-manager|scheduler))\.yaml$/,
    "is written by Hawser",
    USE_OVERRIDES,
  ],
  [
    /^\/(usr\/local\/bin\/(kube(adm|let|ctl)|containerd(-shim.*)?|ctr|runc|crictl|etcd(ctl|utl))$|opt\/cni\/bin\/)/,
    "is among the executables that Hawser installs",
    "To choose a release, use versions.",
  ],
  [/^\/(usr\/)?s?bin\//, "is among the distribution's executables, which Hawser runs", "Use /usr/local/bin."],
  [
    /^\/etc\/(passwd|shadow|group|sudoers|ssh\/(sshd_config|ssh_host_.*))$|\/\.ssh\/authorized_keys$/,
    "is needed for Hawser's login, which no rollback could restore",
    REMOVE,
  ],
  [
    /^\/etc\/(resolv\.conf|os-release|machine-id)$/,
    "is an input of Hawser's plan",
    "For resolvers, use dns.upstreams.",
  ],
];

const RESERVED_SYSCTLS: Reservation[] = [
  [
    /^net\.(ipv4\.ip_forward|ipv[46]\.conf\.(all|default)\.forwarding|bridge\.bridge-nf-call-ip6?tables)$/,
    "is set by Hawser, since pod traffic depends on it",
    REMOVE,
  ],
  [
    /^(vm\.(overcommit_memory|panic_on_oom)|kernel\.(panic|panic_on_oops|keys\.root_max(keys|bytes)))$/,
    "has a value that the kubelet requires",
    REMOVE,
  ],
  [
    /^kernel\.(modules_disabled|kexec_load_disabled)$/,
    "cannot be undone without a reboot, so it could not be rolled back",
    "Set it at boot, with a file in /etc/sysctl.d.",
  ],
];

const CONNTRACK: Reservation = [
  /^net\.(netfilter\.)?nf_conntrack_(max|tcp_timeout_(established|close_wait))$/,
  "is set by kube-proxy at each start",
  "Remove it and use overrides.kubeProxy.conntrack.",
];
const DISABLE_IPV6: Reservation = [
  /^net\.ipv6\.conf\.(all|default|lo)\.disable_ipv6$/,
  "would remove the IPv6 addresses that the cluster needs, and a rollback might not restore them",
  REMOVE,
];
const CNI_CONFIG: Reservation = [
  /^\/etc\/cni\/net\.d\/[^/]+\.(conf|conflist|json)$/,
  "would compete with the network plugin's configuration",
  "To bring your own plugin, set network.plugin to none.",
];

function listSections({ hosts, nodes }: Spec): [Path, Partial<HostSettings>][] {
  return [[["hosts"], hosts], ...nodes.map((node, index): [Path, Partial<HostSettings>] => [["nodes", index], node])];
}

function* checkReserved(path: Path, name: string, reservations: Reservation[]): Iterable<Issue> {
  const [, reason, fix = REMOVE] = reservations.find(([pattern]) => pattern.test(name)) ?? [];
  if (reason) yield { path, message: `${name} ${reason}`, fix };
}

function* checkFiles(spec: Spec): Iterable<Issue> {
  const reservations = [...RESERVED_PATHS, ...(spec.network.plugin === "none" ? [] : [CNI_CONFIG])];
  for (const [parent, { files = [] }] of listSections(spec)) {
    for (const [index, { path, mode }] of files.entries()) {
      const entry = [...parent, "files", index];
      yield* checkReserved([...entry, "path"], path, reservations);
      if (files.findIndex((other) => other.path === path) < index)
        yield { path: [...entry, "path"], message: `${path} is listed twice`, fix: "Keep one." };
      if (mode && Number.parseInt(mode, 8) & 0o002)
        yield { path: [...entry, "mode"], message: `${mode} lets every user rewrite the file`, fix: 'Use "0644".' };
    }
  }
}

function* checkSysctls(spec: Spec): Iterable<Issue> {
  const reservations = [...RESERVED_SYSCTLS, ...(spec.network.cilium?.kubeProxyReplacement ? [] : [CONNTRACK])];
  const hasIpv6 = spec.network.podCidrs.map(getFamily).includes(6);
  for (const [parent, { sysctls = {} }] of listSections(spec)) {
    for (const [key, value] of Object.entries(sysctls)) {
      const path = [...parent, "sysctls", key];
      yield* checkReserved(path, key, hasIpv6 && value !== "0" ? [...reservations, DISABLE_IPV6] : reservations);
    }
  }
}

function* checkWindowsNodes({ nodes }: Spec): Iterable<Issue> {
  for (const [index, node] of nodes.entries()) {
    for (const key of isWindows(node) ? (["overrides", "files", "sysctls", "modules"] as const) : []) {
      if (node[key]) yield { path: ["nodes", index, key], message: `${key} is for Linux nodes`, fix: REMOVE };
    }
  }
}

export const hostRules: Rule[] = [checkFiles, checkSysctls, checkWindowsNodes];
