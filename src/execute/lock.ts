/** The cluster lock: a `flock` on each control plane, of which a run needs a majority. */

import type { Host } from "../agent/rpc/client.ts";
import { ClusterObserver, getOperatorName, type ObservedState } from "../inventory/observe.ts";
import type { Spec } from "../spec/index.ts";
import { combineErrors, HawserError, withErrorContext } from "../util/errors.ts";
import type { RunOptions } from "../util/events.ts";
import { runGraph } from "../util/task-graph.ts";
import { type Run, withRun } from "./run.ts";
import { getStepTitle, type Step } from "./steps/step.ts";

export interface LockOptions extends RunOptions {
  /** Rebuilt hosts. Their new host keys are accepted, and they do not count among the recorded control planes. */
  rebuiltNodes?: string[];
}

/** The only way to run steps. The lock is acquired as `lock.observer` observes the control planes. */
export function withClusterLock<T>(
  spec: Spec,
  options: LockOptions,
  use: (run: Run, lock: ClusterLock) => Promise<T>,
): Promise<T> {
  return withRun(spec, options, (run) => use(run, new ClusterLock(run, options.rebuiltNodes ?? [])));
}

export type { ClusterLock };

class ClusterLock {
  readonly observer: ClusterObserver;
  private readonly lockedNodes = new Set<string>();
  private readonly listedNodes = new Set<string>();
  private readonly otherHolders = new Set<string>();
  private readonly holder = `${getOperatorName()} (process ${process.pid}), since ${new Date().toISOString()}`;
  private observed: ObservedState = { states: new Map(), failures: new Map() };
  private readonly run: Run;
  private readonly rebuiltNodes: string[];

  constructor(run: Run, rebuiltNodes: string[]) {
    this.run = run;
    this.rebuiltNodes = rebuiltNodes;
    this.observer = new ClusterObserver(run.connections, { lock: this, newKeys: rebuiltNodes });
  }

  async acquire(host: Host): Promise<void> {
    if (this.lockedNodes.has(host.name)) return;
    const { heldBy } = await host.call("lock", { holder: this.holder });
    if (heldBy) this.otherHolders.add(heldBy);
    else this.lockedNodes.add(host.name);
  }

  update(observed: ObservedState, controlPlanes: string[]): void {
    this.observed = observed;
    for (const name of controlPlanes) this.listedNodes.add(name);
    if (this.otherHolders.size === 0 || !this.findMinority()) return;
    throw new HawserError(`The cluster is locked by ${[...this.otherHolders].join(" and ")}.`, {
      fix: "Wait for that run to end. If it has crashed, its lock expires within a minute.",
      code: "cluster-locked",
    });
  }

  checkMajority(): void {
    const group = this.findMinority();
    if (!group) return;
    const missing = group.filter((name) => !this.lockedNodes.has(name));
    throw combineErrors([
      ...missing.map((name) =>
        withErrorContext(name, this.observed.failures.get(name) ?? "the file does not list this control plane"),
      ),
      new HawserError(
        `Only ${group.length - missing.length} of ${group.length} control planes respond, and the lock needs a majority.`,
        { fix: "Make them reachable. If they are permanently lost, use `hawser restore`.", code: "no-majority" },
      ),
    ]);
  }

  /** After this call, losing the majority aborts the run. `allowMinority` is for permanently lost control planes. */
  async runSteps(steps: Step[], { allowMinority = false } = {}): Promise<void> {
    if (!allowMinority) this.requireMajority();
    const tasks = steps.map((step) => ({ ...step, title: getStepTitle(step) }));
    await runGraph(tasks, this.run, this.run.emit);
  }

  private requireMajority(): void {
    const { connections } = this.run;
    this.checkMajority();
    for (const name of this.lockedNodes) {
      void connections.host(name).lost.then((reason) => {
        this.lockedNodes.delete(name);
        if (this.findMinority()) connections.abort(withErrorContext(`The lock was lost with ${name}`, reason));
      });
    }
  }

  /** The group of control planes in which this run holds no majority, if there is one. */
  private findMinority(): string[] | undefined {
    // A committed restore has replaced the recorded control planes, although the record is not yet updated.
    const isRestoring = [...this.observed.states.values()].some(({ record }) => record?.restore?.decided);
    // A majority of only the listed control planes could be obtained by listing new hosts.
    const recorded = Object.entries((!isRestoring && this.observed.applied?.nodes) || {})
      .filter(([name, { controlPlane }]) => controlPlane && !this.rebuiltNodes.includes(name))
      .map(([name]) => name);
    return [[...this.listedNodes], ...(recorded.length > 0 ? [recorded] : [])].find(
      (group) => group.filter((name) => this.lockedNodes.has(name)).length * 2 <= group.length,
    );
  }
}
