import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import type { Bastion, NodeSpec, SshSettings } from "../spec/index.ts";
import { logDebug } from "../util/debug.ts";
import { HawserError, withErrorContext } from "../util/errors.ts";
import { explainSshFailure } from "./errors.ts";

export type SshTarget = Pick<NodeSpec, "name" | "address" | "hostKey" | "ssh">;

type Destination = Pick<SshTarget, "address" | "hostKey"> & { ssh: Pick<SshSettings, "user" | "port" | "key"> };

export interface SshProcess {
  child: ChildProcessWithoutNullStreams;
  /** Resolves to the tail of stderr once the process has exited. */
  ended: Promise<string>;
}

const BASE_OPTIONS = {
  BatchMode: "yes",
  ConnectTimeout: "10",
  ServerAliveInterval: "5",
  ServerAliveCountMax: "4",
  ForwardAgent: "no",
  ClearAllForwardings: "yes",
  RemoteCommand: "none",
  RequestTTY: "no",
  LogLevel: "ERROR",
};

function toOptionFlags(options: Record<string, string | number | undefined>): string[] {
  return Object.entries(options).flatMap(([name, value]) => (value === undefined ? [] : ["-o", `${name}=${value}`]));
}

/** ssh splits an option at spaces and expands `%` in it. */
function quotePathOption(path: string | undefined): string | undefined {
  return path && `"${path.replace(/["\\]/g, "\\$&").replaceAll("%", "%%")}"`;
}

export function buildLoginFlags({ user, port, key }: Pick<SshSettings, "user" | "port" | "key">): string[] {
  // ssh silently ignores a missing key file. The public key alone selects a key in the SSH agent.
  if (key && !existsSync(key) && !existsSync(`${key}.pub`)) {
    throw new HawserError(`the SSH key ${key} does not exist`, {
      fix: "Correct its path in the cluster file.",
      code: "ssh-failed",
    });
  }
  return toOptionFlags({ User: user, Port: port, IdentityFile: quotePathOption(key), IdentitiesOnly: key && "yes" });
}

function spawnSsh(args: string[]): SshProcess {
  // A separate process group, so that Ctrl-C reaches only Hawser, which then closes each connection cleanly.
  const child = spawn("ssh", args, { detached: true });
  let stderr = "";
  child.stderr.on("data", (chunk) => {
    stderr = (stderr + chunk).slice(-4000);
  });
  child.stdin.on("error", () => {});
  const ended = new Promise<string>((resolve) => {
    child.on("error", (error) => resolve(`ssh could not be started: ${error.message}`));
    child.on("close", () => resolve(stderr.trim()));
  });
  return { child, ended };
}

/** Starts the system's OpenSSH. All hosts behind one bastion share a single connection to it. */
export class Ssh {
  // Not under TMPDIR: a socket's path must be short, and this one is put into a ProxyCommand.
  private readonly directory = mkdtempSync("/tmp/hawser-");
  private readonly bastions = new Map<string, Promise<string>>();

  /** With `newKey`, any host key is accepted and written to `keyFile(name)`. */
  async run(target: SshTarget, command: string, { newKey = false } = {}): Promise<SshProcess> {
    const { name, address, hostKey, ssh } = target;
    const socket = ssh.bastion ? await this.getBastionSocket(ssh.bastion, ssh) : undefined;
    // If the shared connection is closed, the inner ssh must fail rather than connect directly.
    const proxy = socket && `ssh -F /dev/null -S ${socket} -o ProxyCommand=false -W '[%h]:%p' bastion`;
    const newKeySettings = { ...ssh, knownHosts: this.keyFile(name), hostKeyChecking: "accept-new" as const };
    const options = toOptionFlags({ ...BASE_OPTIONS, ControlPath: "none", ProxyCommand: proxy });
    const keyFlags = newKey
      ? this.buildKeyFlags(name, hostKey, newKeySettings)
      : await this.getTrustFlags(name, target, ssh);
    const args = [...options, ...keyFlags, ...buildLoginFlags(ssh), "--", address];
    logDebug(`${name}: ssh ${args.join(" ")}`);
    return spawnSsh([...args, command]);
  }

  keyFile(name: string): string {
    return join(this.directory, `${name}.key`);
  }

  async close(): Promise<void> {
    const closeBastion = async (socket: Promise<string>): Promise<string> =>
      spawnSsh(["-F", "/dev/null", "-S", await socket, "-O", "exit", "bastion"]).ended;
    await Promise.allSettled([...this.bastions.values()].map(closeBastion));
    rmSync(this.directory, { recursive: true, force: true });
  }

  /** `accept-new` never lowers a `StrictHostKeyChecking yes` of the user's ssh_config. */
  private async getTrustFlags(
    name: string,
    { address, hostKey, ssh: login }: Destination,
    ssh: SshSettings,
  ): Promise<string[]> {
    if (hostKey || ssh.hostKeyChecking === "strict") return this.buildKeyFlags(name, hostKey, ssh);
    const { child, ended } = spawnSsh(["-G", ...buildLoginFlags(login), "--", address]);
    child.stdin.end();
    const [config] = await Promise.all([text(child.stdout), ended]);
    const isStrict = /^stricthostkeychecking (true|yes)$/m.test(config);
    return this.buildKeyFlags(name, hostKey, isStrict ? { ...ssh, hostKeyChecking: "strict" } : ssh);
  }

  private buildKeyFlags(name: string, pinnedKey: string | undefined, ssh: SshSettings): string[] {
    if (!pinnedKey) {
      const checking = ssh.hostKeyChecking === "strict" ? "yes" : "accept-new";
      return toOptionFlags({ StrictHostKeyChecking: checking, UserKnownHostsFile: quotePathOption(ssh.knownHosts) });
    }
    const file = join(this.directory, `${name}.pin`);
    writeFileSync(file, `pinned ${pinnedKey}\n`);
    const pinOptions = { UserKnownHostsFile: file, GlobalKnownHostsFile: "/dev/null", HostKeyAlias: "pinned" };
    return toOptionFlags({ ...pinOptions, StrictHostKeyChecking: "yes", UpdateHostKeys: "no", CheckHostIP: "no" });
  }

  private getBastionSocket(bastion: Bastion, ssh: SshSettings): Promise<string> {
    const key = JSON.stringify([bastion, ssh.knownHosts, ssh.hostKeyChecking]);
    const socket = this.bastions.get(key) ?? this.openBastion(`bastion_${this.bastions.size}`, bastion, ssh);
    this.bastions.set(key, socket);
    return socket;
  }

  private async openBastion(name: string, bastion: Bastion, ssh: SshSettings): Promise<string> {
    const socket = join(this.directory, name);
    // ssh forks after login. ControlPersist ends it when idle, in case Hawser is killed before closing it.
    const options = toOptionFlags({ ...BASE_OPTIONS, ControlMaster: "yes", ControlPath: socket, ControlPersist: 30 });
    const login = [...(await this.getTrustFlags(name, { ...bastion, ssh: bastion }, ssh)), ...buildLoginFlags(bastion)];
    const { child, ended } = spawnSsh([...options, ...login, "-N", "--", bastion.address]);
    const status = await new Promise((resolve) => child.on("exit", resolve).on("error", resolve));
    if (status === 0) return socket;
    throw withErrorContext(`bastion ${bastion.address}`, explainSshFailure(await ended, bastion));
  }
}
