import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { FIREWALL_ROLLBACK_SECONDS } from "../../protocol/rpc.ts";
import { joinLines } from "../../util/formats.ts";
import { runCommand, tryCommand } from "../command.ts";
import { readText } from "../files.ts";
import type { FirewallManagerChange } from "./managers.ts";
import { FIREWALL } from "./state.ts";

const UNIT = "hawser-firewall-undo";
const SCRIPT = `${FIREWALL.pendingDirectory}/undo.sh`;

/**
 * Starts a systemd timer that restores the confirmed rules, even if this process dies. It runs a script because a host
 * may have no agent installed. The script contains only constants.
 */
export async function startRollbackTimer(changes: FirewallManagerChange[]): Promise<void> {
  mkdirSync(FIREWALL.pendingDirectory, { recursive: true, mode: 0o700 });
  const prepareRestoreCommand = (path: string): string => {
    const [text, backupPath] = [readText(path), `${FIREWALL.pendingDirectory}/${basename(path)}`];
    if (text === undefined) return `rm -f ${path}`;
    writeFileSync(backupPath, text);
    return `cat ${backupPath} >${path}`;
  };
  const script = joinLines(
    `exec 9<${FIREWALL.directory}`,
    "flock --wait 10 9",
    `rm ${FIREWALL.pending} || exit 0`,
    `nft --file ${FIREWALL.ruleset}`,
    ...changes.flatMap(({ files, reload }) => [...files.map(([path]) => prepareRestoreCommand(path)), reload]),
    `rm -r ${FIREWALL.pendingDirectory}`,
  );
  writeFileSync(SCRIPT, script);
  await runCommand("systemd-run", [
    ...[`--unit=${UNIT}`, "--description=Undo a firewall change that no SSH login confirmed", "--collect"],
    ...[
      `--on-active=${FIREWALL_ROLLBACK_SECONDS}`,
      "--timer-property=AccuracySec=1",
      "--timer-property=RemainAfterElapse=no",
    ],
    ...["/bin/sh", SCRIPT],
  ]);
}

export async function stopRollbackTimer(): Promise<void> {
  rmSync(FIREWALL.pendingDirectory, { recursive: true, force: true });
  await tryCommand("systemctl", ["stop", `${UNIT}.timer`]);
}

/** Rolls back the pending ruleset without waiting for the timer. The caller must not hold the firewall lock. */
export async function rollBackFirewall(): Promise<void> {
  if (!existsSync(SCRIPT)) return;
  await runCommand("/bin/sh", [SCRIPT], { isUninterruptible: true });
  await stopRollbackTimer();
}
