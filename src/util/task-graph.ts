import pLimit, { type LimitFunction } from "p-limit";
import { combineErrors, withErrorContext } from "./errors.ts";
import type { RunEvent, StepInfo } from "./events.ts";

export interface Task<Context> {
  /** Shared by the steps that do the same thing on different nodes. */
  name: string;
  node?: string;
  title: string;
  /** `name` matches all steps of that name, and `name:node` one. A dependency absent from the plan counts as done. */
  after?: string[];
  /** Steps in the same group run at most `width` at a time, in the order of the plan. */
  concurrencyGroup?: { name: string; width: number };
  /** It changes nothing, so it is not waited for once another step has failed. */
  onlyWaits?: boolean;
  run(context: Context): Promise<unknown>;
}

const DEFAULT_GROUP = { name: "", width: 64 };

export function getTaskId({ name, node }: Pick<Task<never>, "name" | "node">): string {
  return node ? `${name}:${node}` : name;
}

/** Runs each step once its `after` dependencies are done. After a failure no step starts, and running ones finish. */
export async function runGraph<Context>(
  tasks: Task<Context>[],
  context: Context,
  emit: (event: RunEvent) => void,
): Promise<void> {
  const tasksByName = new Map<string, Task<Context>[]>();
  for (const task of tasks) {
    for (const key of new Set([task.name, getTaskId(task)])) {
      if (!tasksByName.get(key)?.push(task)) tasksByName.set(key, [task]);
    }
  }
  const limiters = new Map<string, LimitFunction>();
  const completions = new Map<Task<Context> | string, Promise<unknown>>();
  const failures: unknown[] = [];
  const { promise: firstFailure, resolve: signalFailure } = Promise.withResolvers<void>();

  async function executeTask(task: Task<Context>): Promise<void> {
    if (failures.length > 0) return;
    const info: StepInfo = { id: getTaskId(task), title: task.title, node: task.node };
    const startTime = performance.now();
    const getElapsedSeconds = (): number => (performance.now() - startTime) / 1000;
    emit({ type: "step-started", ...info });
    try {
      await (task.onlyWaits ? Promise.race([task.run(context), firstFailure]) : task.run(context));
      if (!task.onlyWaits || failures.length === 0) emit({ type: "step-done", ...info, seconds: getElapsedSeconds() });
    } catch (error) {
      failures.push(withErrorContext(task.node ? `${task.node}: ${task.title}` : task.title, error));
      signalFailure();
      emit({ type: "step-failed", ...info, seconds: getElapsedSeconds() });
    }
  }

  // Each step and each name is awaited through one promise, so the work is linear even when all wait for all.
  function waitForTask(key: Task<Context> | string): Promise<unknown> {
    const cached = completions.get(key);
    if (cached) return cached;
    const pending =
      typeof key === "string"
        ? Promise.all((tasksByName.get(key) ?? []).map(waitForTask))
        : Promise.all((key.after ?? []).map(waitForTask)).then(() => {
            const { name, width } = key.concurrencyGroup ?? DEFAULT_GROUP;
            const limiter = limiters.get(name) ?? pLimit(width);
            limiters.set(name, limiter);
            return limiter(executeTask, key);
          });
    completions.set(key, pending);
    return pending;
  }

  await Promise.all(tasks.map(waitForTask));
  if (failures.length > 0) throw combineErrors(failures);
}
