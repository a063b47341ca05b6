import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import type { HostBlueprint } from "../../../src/blueprint/types.ts";
import { PATHS, UNITS } from "../../../src/protocol/paths.ts";
import { stopProcess } from "../support/api-server.ts";

const PATH = "/usr/sbin:/usr/bin:/sbin:/bin";
const HOLD = "echo ready; exec sleep infinity";
const ENTER_ROOT = `
mount -t overlay overlay -o "lowerdir=$1,upperdir=$2/upper,workdir=$2/work" "$2/root"
cd "$2/root"
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount -t tmpfs tmpfs run
mount --bind /dev/null dev/null
mkdir -p dev/net
touch dev/net/tun
mount --bind /dev/net/tun dev/net/tun
mkdir -p mnt/kubernetes ./${PATHS.runtime}
mount --bind -o ro "$3" ./${PATHS.runtime}
mount --bind -o ro "$4" mnt/kubernetes
exec chroot . sh -c '${HOLD}'`;

/** Starts a process that is killed when this one exits. */
export function launchProcess(command: string[], stderr: "inherit" | "pipe" = "inherit"): ChildProcess {
  return spawn("setpriv", ["--pdeathsig=KILL", ...command], { stdio: ["ignore", "pipe", stderr], env: { PATH } });
}

/** A process that holds a new network namespace. */
export async function createNamespace(command = ["sh", "-c", HOLD]): Promise<ChildProcess> {
  const holder = launchProcess(["unshare", "--net", ...command]);
  if (holder.stdout) await once(holder.stdout, "data", { signal: AbortSignal.timeout(30_000) });
  return holder;
}

export async function runIp(pid: number | undefined, ...commands: string[]): Promise<string> {
  const input = `${commands.join("\n")}\n`;
  return (await execa("nsenter", [`--net=/proc/${pid}/ns/net`, "ip", "-batch", "-"], { input })).stdout;
}

export async function readMacAddress(pid: number | undefined, link: string): Promise<string> {
  return /link\/ether (\S+)/.exec(await runIp(pid, `link show ${link}`))?.[1] ?? "";
}

export interface NodeParts {
  /** A Debian root filesystem, the CNI plugins' directory, Kubernetes' executables, and the built agent with its Node.js. */
  base: string;
  plugins: string;
  kubernetes: string;
  agent: string;
  runtime: string;
}

/** A node without a kubelet: its own network and files, the blueprint's configuration, and the real agent. */
export class FixtureNode {
  agent: ChildProcess | undefined;
  log = "";
  readonly units = new Map<string, ChildProcess>();
  private readonly daemons: ChildProcess[] = [];
  readonly holder: ChildProcess;

  private constructor(holder: ChildProcess) {
    this.holder = holder;
  }

  static async create(directory: string, parts: NodeParts): Promise<FixtureNode> {
    for (const name of ["upper", "work", "root"]) mkdirSync(join(directory, name), { recursive: true });
    const script = ["sh", "-ec", ENTER_ROOT, "sh", parts.base, directory, parts.runtime, parts.kubernetes];
    const node = new FixtureNode(await createNamespace(["--mount", ...script]));
    mkdirSync(node.path(PATHS.cniBin), { recursive: true });
    for (const name of ["bridge", "host-local", "portmap"]) {
      copyFileSync(join(parts.plugins, name), node.path(join(PATHS.cniBin, name)));
    }
    copyFileSync(parts.agent, node.path(PATHS.agent));
    copyFileSync(join(dirname(parts.agent), "cni.cjs"), node.path(PATHS.cniPlugin));
    return node;
  }

  path(path: string): string {
    return `/proc/${this.holder.pid}/root${path}`;
  }

  write(path: string, content: string, mode = 0o644): void {
    mkdirSync(dirname(this.path(path)), { recursive: true });
    writeFileSync(this.path(path), content, { mode });
  }

  async configure({ files, sysctls }: HostBlueprint): Promise<void> {
    for (const { path, content, mode } of files) this.write(path, content, mode);
    // Only these belong to the namespace. New links skip the second or two of duplicate address detection.
    const settings = Object.entries(sysctls).filter(([key]) => /^net\.(ipv[46]|bridge)\./.test(key));
    await this.run(["sysctl", "-q", "net.ipv6.conf.default.accept_dad=0", ...settings.map((pair) => pair.join("="))]);
  }

  async run(command: string[], options: { input?: string; env?: Record<string, string> } = {}): Promise<string> {
    const env = { PATH, ...options.env };
    return (await execa("nsenter", [...this.getNsenterArguments(), ...command], { ...options, env, extendEnv: false }))
      .stdout;
  }

  start(command: string[]): ChildProcess {
    const child = launchProcess(["nsenter", ...this.getNsenterArguments(), ...command], "pipe");
    child.stderr?.on("data", (text) => {
      this.log += text;
    });
    this.daemons.push(child);
    return child;
  }

  startAgent(): void {
    this.agent = this.startUnit(UNITS.agent);
  }

  startUnit(name: string): ChildProcess {
    const unit = readFileSync(this.path(`${PATHS.units}/${name}`), "utf8");
    const child = this.start(/^ExecStart=(.*)/m.exec(unit)?.[1]?.split(" ") ?? []);
    this.units.set(name, child);
    return child;
  }

  /** The most that the agent has had resident, in MB. */
  readAgentPeakMemory(): number {
    return (Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${this.agent?.pid}/status`, "utf8"))?.[1]) * 1024) / 1e6;
  }

  async stopAgent(): Promise<void> {
    if (this.agent) await stopProcess(this.agent);
  }

  /** Runs the node's chain of CNI plugins as a container runtime would, and returns the last result. */
  async cni(command: "ADD" | "DEL", env: Record<string, string>, runtimeConfig: object): Promise<CniResult> {
    const list = JSON.parse(readFileSync(this.path(`${PATHS.cniConfig}/10-hawser.conflist`), "utf8"));
    const { cniVersion, name } = list;
    let prevResult: CniResult | undefined;
    for (const plugin of command === "ADD" ? list.plugins : list.plugins.toReversed()) {
      const output = await this.run([join(PATHS.cniBin, plugin.type)], {
        input: JSON.stringify({ ...plugin, cniVersion, name, prevResult, runtimeConfig }),
        env: { ...env, CNI_COMMAND: command, CNI_IFNAME: "eth0", CNI_PATH: PATHS.cniBin },
      });
      if (output) prevResult = JSON.parse(output);
    }
    return prevResult ?? { ips: [], interfaces: [] };
  }

  async stop(): Promise<void> {
    await Promise.all([...this.daemons, this.holder].map(stopProcess));
  }

  private getNsenterArguments(): string[] {
    return [`--target=${this.holder.pid}`, "--mount", "--net", "--root", "--wd"];
  }
}

export interface CniResult {
  ips: { address: string }[];
  interfaces: { name: string; mac: string; sandbox?: string }[];
}
