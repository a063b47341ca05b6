import { readdirSync, readFileSync } from "node:fs";
import type { Lab } from "../../../src/lab/index.ts";
import type { TestCluster } from "./cluster.ts";

const IGNORED_PATTERNS = [
  // The system changes these at a login, or at the start of a unit.
  /^\/var\/(log\/(journal|wtmp|lastlog)|lib\/wtmpdb)/,
  /^\/run\/(systemd|sudo|log|mount|user|motd)/,
  /\/\.sudo_as_admin_successful /,
  // All users of iptables and of network namespaces share these.
  /^\/run\/(xtables\.lock|netns) /,
  // systemd mounts this on a real host. In the lab, Calico does.
  /^mount \/sys\/fs\/bpf$/,
  // The kernel creates these in every new bpffs.
  /^\/sys\/fs\/bpf\/(progs|maps)\.debug$/,
  // A real host has this directory. In the lab, kube-proxy's mount makes it.
  /^\/usr\/lib\/modules /,
];

/** A host's files, units, links, routes, rules, BPF pins, mounts and user-space processes, one to a line. */
export async function recordFootprint(cluster: TestCluster, host: string): Promise<string[]> {
  const listing = await cluster.sh(
    host,
    `find / /var /run -xdev -printf '%p %y %m %U\\n'
    find /etc /usr/local /opt -type f -exec md5sum {} +
    systemctl list-units --all --plain --no-legend --type=service | awk '{ print "unit", $1, $3 }'
    ip -o link | cut -d' ' -f2 | cut -d@ -f1; ip route show table all; ip rule; nft --stateless list ruleset
    find /sys/fs/bpf -type f 2>/dev/null || true
    findmnt -rno TARGET | sed 's/^/mount /'
    ps -eo vsz=,comm= | awk '$1 > 0 && $2 !~ /^(ps|awk|sshd-.*)$/ { print "process", $2 }'`,
  );
  return listing.split("\n").filter((line) => !IGNORED_PATTERNS.some((pattern) => pattern.test(line)));
}

/** The lines that one footprint has and the other lacks. */
export function diffFootprints(before: string[], after: string[]): string[] {
  const listMissingLines = (prefix: string, lines: string[], others: Set<string>) =>
    lines.filter((line) => !others.has(line)).map((line) => `${prefix} ${line}`);
  return [...listMissingLines("-", before, new Set(after)), ...listMissingLines("+", after, new Set(before))];
}

/** Samples the command lines of a lab's hosts, and of the local processes that name its directory, while `work` runs. */
export async function captureCommandLines(lab: Lab, work: () => Promise<unknown>): Promise<string> {
  const seen = new Set<string>();
  const read = (path: string) => {
    try {
      return readFileSync(path, "utf8");
    } catch {
      return "";
    }
  };
  const sampling = setInterval(() => {
    for (const pid of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
      const line = read(`/proc/${pid}/cmdline`).replaceAll("\0", " ");
      if (!seen.has(line) && (line.includes(lab.dir) || read(`/proc/${pid}/cgroup`).includes(lab.id))) seen.add(line);
    }
  }, 100);
  await work().finally(() => clearInterval(sampling));
  return [...seen].join("\n");
}
