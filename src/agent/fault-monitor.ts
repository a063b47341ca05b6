import { UNITS } from "../protocol/paths.ts";
import { getErrorMessage } from "../util/errors.ts";
import { checkRuntime, listRunningContainers } from "./cri.ts";
import { explainContainerFailure, explainUnitFailure, listContainerLogs } from "./logs.ts";
import { readRestartCount } from "./systemd.ts";

/** A single failure may be a race with a dependency that is still starting. */
const CRASH_LOOP_FAILURE_COUNT = 3;
const CHECK_INTERVAL_MS = 1000;

/** Detects faults that further waiting would not resolve. It counts failures from its first check. */
export class FaultMonitor {
  private readonly units: readonly string[];
  private readonly containers: readonly string[];
  private readonly initialRestartCounts: Record<string, number> = {};
  private readonly initialLogs: Set<string>;
  private readonly newLogs = new Map<string, Set<string>>();
  private lastCheckTime = performance.now();

  constructor(units: readonly string[], containers: readonly string[]) {
    this.units = units;
    this.containers = containers;
    this.initialLogs = new Set(containers.flatMap(listContainerLogs));
  }

  /** The fault with its log line, if there is one. It is cheap to call in a tight loop. */
  async findFault(): Promise<string | undefined> {
    if (performance.now() - this.lastCheckTime < CHECK_INTERVAL_MS) return undefined;
    this.lastCheckTime = performance.now();
    const faults = await Promise.all([
      findRuntimeFault(),
      ...this.units.map((unit) => this.findUnitFault(unit)),
      ...this.containers.map((container) => this.findContainerFault(container)),
    ]);
    return faults.find(Boolean);
  }

  private async findUnitFault(unit: string): Promise<string | undefined> {
    const restartCount = await readRestartCount(unit);
    this.initialRestartCounts[unit] ??= restartCount;
    if (restartCount - this.initialRestartCounts[unit] < CRASH_LOOP_FAILURE_COUNT) return undefined;
    return `${unit} is crash-looping:${await explainUnitFailure(unit)}`;
  }

  private async findContainerFault(container: string): Promise<string | undefined> {
    // Accumulated, because the kubelet deletes the logs of older runs.
    const logs = this.newLogs.get(container) ?? new Set();
    this.newLogs.set(container, logs);
    for (const path of listContainerLogs(container)) if (!this.initialLogs.has(path)) logs.add(path);
    if (logs.size < CRASH_LOOP_FAILURE_COUNT) return undefined;
    const isStopped = await listRunningContainers(container).then(
      (ids) => ids.length === 0,
      () => false,
    );
    return isStopped ? `${container} is crash-looping:${await explainContainerFailure(container)}` : undefined;
  }
}

/** containerd starts without its CRI plugin if it rejects that plugin's settings. */
async function findRuntimeFault(): Promise<string | undefined> {
  const error = await checkRuntime().catch(getErrorMessage);
  if (!error?.includes("unknown service")) return undefined;
  return `containerd runs without its CRI plugin:${await explainUnitFailure(UNITS.containerd)}`;
}
