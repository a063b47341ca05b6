import type { Spec } from "../../../spec/index.ts";
import type { Identity } from "../../../state/host-record.ts";
import { runCommand, splitLines } from "../../command.ts";
import { listSnapshots } from "../../rpc/handlers/snapshot.ts";

export interface SnapshotHealth {
  directory: string;
  intervalHours: number;
  /** Seconds since the newest snapshot or the start of the timer, whichever is later. Absent if the timer is off. */
  idleSeconds?: number;
  /** The output of the last scheduled run, if that failed. */
  failureLog?: string[];
}

const SERVICE = "hawser-snapshot.service";
const TIMER = "hawser-snapshot.timer";

const readProperty = async (unit: string, property: string): Promise<string> =>
  (await runCommand("systemctl", ["show", `--property=${property}`, "--value", unit], { env: { TZ: "UTC" } })).trim();

/** The result comes from systemd, since a full disk would also prevent the job from recording it. */
export async function inspectSnapshots(
  { folder: directory, everyHours: intervalHours }: Spec["backup"],
  cluster: Identity,
): Promise<SnapshotHealth> {
  if (intervalHours === 0) return { directory, intervalHours };
  const [result, timerStart] = await Promise.all([
    readProperty(SERVICE, "Result"),
    readProperty(TIMER, "ActiveEnterTimestamp"),
  ]);
  const newestTime = listSnapshots(directory, cluster).at(-1)?.takenAt ?? 0;
  return {
    directory,
    intervalHours,
    idleSeconds: timerStart ? (Date.now() - Math.max(Date.parse(timerStart), newestTime)) / 1000 : undefined,
    failureLog: result === "success" ? undefined : [`${SERVICE}: result ${result}`, ...(await readLastOutput())],
  };
}

async function readLastOutput(): Promise<string[]> {
  const invocation = `_SYSTEMD_INVOCATION_ID=${await readProperty(SERVICE, "InvocationID")}`;
  const output = await runCommand("journalctl", [invocation, "--lines=2", "--output=cat"]).catch(() => "");
  return splitLines(output).map((line) => line.trim());
}
