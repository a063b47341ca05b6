import { logDebug } from "../util/debug.ts";
import type { RunEvent, StepInfo } from "../util/events.ts";
import { isVerbose } from "./logging.ts";
import { printNote } from "./output.ts";

const REDRAW_MS = 200;
const SLOW_STEP_MS = 10_000;
const STATUS_LABELS = { "step-done": "done", "step-failed": "FAILED" };

const formatStepLine = ({ node, title }: StepInfo): string => (node ? `${node}: ${title}` : title);

/** Shows a run's events: on a terminal, a live line for each running step; otherwise plain lines. */
export async function withProgress<T>(run: (onEvent: (event: RunEvent) => void) => Promise<T>): Promise<T> {
  const live =
    process.stderr.isTTY && !isVerbose()
      ? (await import("log-update")).createLogUpdate(process.stderr, { showCursor: true })
      : undefined;
  const startTime = performance.now();
  const running = new Map<string, { line: string; startedAt: number; isAnnounced?: boolean }>();
  const formatElapsed = (): string => `${((performance.now() - startTime) / 1000).toFixed(1).padStart(6)} s`;

  const redraw = (): void => {
    const now = performance.now();
    if (live) {
      const rows = [...running.values()].map(
        ({ line, startedAt }) => `       …  ${line} (${Math.floor((now - startedAt) / 1000)} s)`,
      );
      const maxRowCount = Math.max(1, (process.stderr.rows || 24) - 2);
      if (rows.length === 0) live.clear();
      else
        live(
          [
            ...rows.slice(0, maxRowCount),
            ...(rows.length > maxRowCount ? [`          and ${rows.length - maxRowCount} more`] : []),
          ].join("\n"),
        );
      return;
    }
    for (const step of running.values()) {
      if (step.isAnnounced || now - step.startedAt < SLOW_STEP_MS) continue;
      step.isAnnounced = true;
      printNote(`${formatElapsed()}  ${step.line}: running`);
    }
  };
  const onEvent = (event: RunEvent): void => {
    if (event.type === "step-started") {
      logDebug(`${formatStepLine(event)}: started`);
      running.set(event.id, { line: formatStepLine(event), startedAt: performance.now() });
      return;
    }
    live?.clear();
    if (event.type === "note") {
      printNote(event.message);
      return;
    }
    running.delete(event.id);
    printNote(
      `${formatElapsed()}  ${formatStepLine(event)}: ${STATUS_LABELS[event.type]} (${event.seconds.toFixed(1)} s)`,
    );
  };
  const timer = setInterval(redraw, REDRAW_MS);
  try {
    return await run(onEvent);
  } finally {
    clearInterval(timer);
    live?.clear();
  }
}
