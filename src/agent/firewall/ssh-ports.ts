import { uniq } from "es-toolkit";
import { runCommand } from "../command.ts";

/** The ports in the output of `sshd -T`, and of `systemctl show` for sockets that start sshd. */
export function parseSshPorts(sshd: string, sockets: string): number[] {
  const active = sockets.split("\n\n").filter((unit) => /^ActiveState=active$/m.test(unit));
  const matches = [
    ...sshd.matchAll(/^(?:port |listenaddress \S+:)(\d+)\b/gm),
    ...active.join("\n").matchAll(/^Listen=\S+:(\d+) \(Stream\)$/gm),
  ];
  return matches.map(([, port]) => Number(port));
}

/** `configuredPort` is not sufficient: the operator's port may come from ssh_config, or be forwarded. */
export async function readSshPorts(configuredPort?: number): Promise<number[]> {
  const [sshd, sockets] = await Promise.all([
    runCommand("sshd", ["-T"]).catch(() => ""),
    runCommand("systemctl", ["show", "--property=ActiveState,Listen", "ssh.socket", "sshd.socket"]).catch(() => ""),
  ]);
  const found = parseSshPorts(sshd, sockets);
  return uniq([...(found.length > 0 ? found : [22]), ...(configuredPort ? [configuredPort] : [])]).sort(
    (a, b) => a - b,
  );
}
