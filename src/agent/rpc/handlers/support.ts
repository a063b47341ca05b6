/** A host's part of a support bundle. Only what is listed here is read: no key, kubeconfig, token or workload's log. */
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { sortBy } from "es-toolkit";
import pLimit from "p-limit";
import { BALANCER, PATHS, UNITS } from "../../../protocol/paths.ts";
import { COMPONENTS } from "../../../protocol/rpc.ts";
import { captureCommand } from "../../capture.ts";
import { listDirectory } from "../../files.ts";
import { POD_LOG_DIRECTORY } from "../../logs.ts";

const MAX_FILE_BYTES = 2 * 2 ** 20;
const TIMEOUT_SECONDS = 20;
const CONCURRENCY = 6;
/** The current run of a container, and the one before it. */
const LOGS_PER_CONTAINER = 2;

const SYSTEM_POD =
  /^(kube-(system|flannel)|aci-containers-system)_(etcd|api-balancer|kube-(apiserver|controller-manager|scheduler|proxy|flannel)|coredns|calico|canal|cilium|aci-containers)-/;
const JOURNAL = ["journalctl", "--no-pager", "--output=short-iso-precise", "--lines=5000"];

const COMMANDS: Record<string, string[]> = {
  "journal/kubelet.log": [...JOURNAL, "--unit", UNITS.kubelet],
  "journal/containerd.log": [...JOURNAL, "--unit", UNITS.containerd],
  "journal/hawser.log": [...JOURNAL, "--unit", "hawser-*"],
  "journal/kernel.log": [...JOURNAL, "--dmesg"],
  "system/uname.txt": ["uname", "-a"],
  "system/time.txt": ["date", "--utc", "--iso-8601=ns"],
  "system/disks.txt": ["df", "--local", "--output=target,fstype,size,avail,pcent,ipcent", "--human-readable"],
  "system/units.txt": ["systemctl", "list-units", "--all", "--type=service", "--no-pager"],
  // Without arguments, which may hold passwords.
  "system/processes.txt": ["ps", "-eo", "pid,ppid,stat,pcpu,rss,etime,comm"],
  "system/containers.txt": ["ctr", "--address", PATHS.criSocket, "--namespace", "k8s.io", "tasks", "list"],
  "network/addresses.txt": ["ip", "-details", "-statistics", "address"],
  "network/routes.txt": ["ip", "route", "show", "table", "all"],
  "network/rules-ipv4.txt": ["ip", "-4", "rule"],
  "network/rules-ipv6.txt": ["ip", "-6", "rule"],
  "network/neighbours.txt": ["ip", "neighbour"],
  "network/listeners.txt": ["ss", "--listening", "--tcp", "--udp", "--numeric", "--processes"],
  "network/nftables.txt": ["nft", "list", "ruleset"],
  "network/iptables.txt": ["iptables-save", "--counters"],
  "network/ip6tables.txt": ["ip6tables-save", "--counters"],
};

const FILES = [
  ...["/etc/os-release", "/etc/resolv.conf", "/proc/meminfo", "/proc/loadavg", "/proc/modules"],
  ...["/proc/sys/net/ipv4/ip_forward", "/proc/sys/net/ipv4/conf/all/rp_filter"],
  ...[PATHS.record, PATHS.agentConfig, PATHS.kubeletConfig, PATHS.kubeletFlags],
  ...[...COMPONENTS, BALANCER].map((name) => join(PATHS.manifests, `${name}.yaml`)),
];

/** Returns text by relative path, not yet redacted. A command that fails leaves its error as the text. */
export async function collectSupportFiles(): Promise<Record<string, string>> {
  const paths = [...FILES.filter((path) => existsSync(path)), ...listSystemPodLogs()];
  const commands = [
    ...Object.entries(COMMANDS),
    ...paths.map((path): [string, string[]] => [`files${path}`, ["tail", `--bytes=${MAX_FILE_BYTES + 1}`, path]]),
  ];
  const limit = pLimit(CONCURRENCY);
  return Object.fromEntries(await limit.map(commands, async ([name, command]) => [name, await captureText(command)]));
}

function listSystemPodLogs(): string[] {
  const listPaths = (directory: string): string[] => listDirectory(directory).map((name) => join(directory, name));
  const getAge = (path: string): number => -(statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0);
  return listDirectory(POD_LOG_DIRECTORY)
    .filter((pod) => SYSTEM_POD.test(pod))
    .flatMap((pod) => listPaths(join(POD_LOG_DIRECTORY, pod)))
    .flatMap((container) => {
      const logs = listPaths(container).filter((path) => path.endsWith(".log"));
      return sortBy(
        logs.map((path) => ({ path, age: getAge(path) })),
        ["age"],
      ).slice(0, LOGS_PER_CONTAINER);
    })
    .map(({ path }) => path);
}

async function captureText(command: string[]): Promise<string> {
  const request = { command, timeoutSeconds: TIMEOUT_SECONDS, maxBytes: MAX_FILE_BYTES };
  const { exitCode, stdout, stderr, isTruncated, error } = await captureCommand(request);
  // A partial first line could hold the end of a secret, which would not be recognized.
  const text = isTruncated ? stdout.replace(/^.*/, "[truncated]") : stdout;
  return exitCode === 0 ? text : `${text}[${command[0]} failed: ${error ?? `exit code ${exitCode}`}]\n${stderr}`;
}
