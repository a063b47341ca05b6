import { runCommand } from "./command.ts";

export interface UnitState {
  loaded: boolean;
  active: boolean;
  enabled: boolean;
}

export async function readUnitStates(units: string[]): Promise<Record<string, UnitState>> {
  if (units.length === 0) return {};
  const [showOutput, files] = await Promise.all([
    runCommand("systemctl", ["show", "--property=LoadState,ActiveState", "--", ...units]),
    // `show` would report the state from before the last `enable --no-reload`.
    runCommand("systemctl", ["list-unit-files", "--no-legend", "--state=enabled", "--", ...units]).catch(() => ""),
  ]);
  const blocks = showOutput.trim().split("\n\n");
  const enabled = new Set(files.split("\n").map((line) => line.split(" ")[0]));
  return Object.fromEntries(
    units.map((unit, index) => {
      const values = blocks[index]?.split("\n") ?? [];
      const loaded = !values.includes("LoadState=not-found");
      return [unit, { loaded, active: values.includes("ActiveState=active"), enabled: enabled.has(unit) }];
    }),
  );
}

/** How often systemd has restarted the unit after a failure. */
export function readRestartCount(unit: string): Promise<number> {
  return readNumericProperty(unit, "NRestarts");
}

/** Returns 0 if the unit is not running. */
export function readMainPid(unit: string): Promise<number> {
  return readNumericProperty(unit, "MainPID");
}

async function readNumericProperty(unit: string, property: string): Promise<number> {
  return Number(await runCommand("systemctl", ["show", `--property=${property}`, "--value", "--", unit]));
}
