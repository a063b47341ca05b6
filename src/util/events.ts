export interface StepInfo {
  id: string;
  title: string;
  /** Absent for a step that concerns the whole cluster. */
  node?: string;
}

export type RunEvent =
  | ({ type: "step-started" } & StepInfo)
  | ({ type: "step-done" | "step-failed"; seconds: number } & StepInfo)
  | { type: "note"; message: string };

export interface RunOptions {
  /** Stops the run, and whatever it is doing on the hosts. The next `up` resumes from there. */
  signal?: AbortSignal;
  onEvent?: (event: RunEvent) => void;
}
