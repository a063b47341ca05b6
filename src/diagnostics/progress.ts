import type { RunOptions } from "../util/events.ts";

const STEP_TITLES = {
  inspect: "inspect the hosts",
  "host-pods": "start the agents in privileged pods",
  hosts: "probe the paths between hosts",
  start: "start the probe pods",
  pods: "probe the pod network",
  confirm: "repeat and trace the failed probes",
} as const;

/** Reports `work` as one step of a check. */
export async function withStep<T>(
  { onEvent }: Pick<RunOptions, "onEvent">,
  id: keyof typeof STEP_TITLES,
  work: () => Promise<T>,
): Promise<T> {
  const [step, startTime] = [{ id, title: STEP_TITLES[id] }, performance.now()];
  let type: "step-done" | "step-failed" = "step-failed";
  onEvent?.({ type: "step-started", ...step });
  try {
    const result = await work();
    type = "step-done";
    return result;
  } finally {
    onEvent?.({ type, ...step, seconds: (performance.now() - startTime) / 1000 });
  }
}
