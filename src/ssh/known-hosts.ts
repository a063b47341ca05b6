import { execFile } from "node:child_process";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { promisify } from "node:util";
import { buildLoginFlags, type Ssh, type SshTarget } from "./client.ts";

const execFileAsync = promisify(execFile);

/** Replaces a rebuilt host's old key in known_hosts with the key that it presented. */
export async function replaceHostKey(ssh: Ssh, target: SshTarget): Promise<void> {
  if (target.hostKey) return;
  const { stdout } = await execFileAsync("ssh", ["-G", ...buildLoginFlags(target.ssh), "--", target.address]);
  const getSetting = (name: string): string | undefined => new RegExp(`^${name} (\\S+)`, "m").exec(stdout)?.[1];
  const file = target.ssh.knownHosts ?? getSetting("userknownhostsfile")?.replace(/^~/, homedir());
  if (!file || file === "/dev/null") return;
  const [host, port] = [getSetting("hostname"), getSetting("port")];
  const name = getSetting("hostkeyalias") ?? (port === "22" ? `${host}` : `[${host}]:${port}`);
  if (existsSync(file)) await execFileAsync("ssh-keygen", ["-R", name, "-f", file]);
  appendFileSync(file, readFileSync(ssh.keyFile(target.name)));
}
