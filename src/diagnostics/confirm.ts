/** Repeats failed pod probes until a failure can be told from a slow cluster. */
import { setTimeout as sleep } from "node:timers/promises";
import { listUnconfirmedFailures } from "./diagnosis/index.ts";
import { type ProbeContext, runPodProbes } from "./pods/run.ts";
import { withTracing } from "./trace.ts";
import { type Evidence, getProbeKey, type Probe, type ProbeKind, type Result } from "./types.ts";

/** A cluster that is slow to start pods is also slow to program Services and policies for them. */
const WINDOW_PER_START_SECOND = 1.5;
const MAX_WINDOW_SECONDS = 60;
const RETRY_DELAY_MS = 500;
const RESCHEDULABLE_KINDS: ProbeKind[] = ["dns-server", "dns-external", "ingress"];

export interface Confirmation {
  /** When the first round of probes began, by `performance.now()`. */
  startTime: number;
  /** Plans the probes again, since DNS servers and ingress controllers may have moved. */
  replan(): Promise<Probe[]>;
  isRecovering(): Promise<boolean>;
}

/**
 * Repeats once with tracing. While a failure has no observed cause, repeats with a doubled timeout: for a window that
 * grows with the time that the pods took to start, while failures decrease, and while the cluster is recovering.
 */
export async function confirmFailures(
  context: ProbeContext,
  initial: Evidence,
  { startTime, replan, isRecovering }: Confirmation,
): Promise<Evidence> {
  const windowSeconds = Math.min(MAX_WINDOW_SECONDS, WINDOW_PER_START_SECOND * context.deployed.startSeconds);
  let evidence = initial;
  let failures = listUnconfirmedFailures(evidence);
  for (let round = 0; ; round++) {
    const [isStillRecovering, probes] = await Promise.all([isRecovering(), replan().catch(() => undefined)]);
    if (!probes) return evidence;
    const planned = new Set(probes.map(getProbeKey));
    const retained = new Map(
      evidence.results
        .filter((result) => !RESCHEDULABLE_KINDS.includes(result.kind) || planned.has(getProbeKey(result)))
        .map((result) => [getProbeKey(result), result]),
    );
    const pending = probes.filter((probe) => retained.get(getProbeKey(probe))?.status !== "passed");
    const { results, skipped } =
      round === 0
        ? await withTracing({ ...context, nodes: evidence.nodes }, failures, () => runPodProbes(context, pending))
        : {
            results: await runPodProbes({ ...context, timeoutSeconds: 2 * context.timeoutSeconds }, pending),
            skipped: [],
          };
    for (const result of results)
      retained.set(getProbeKey(result), mergeResults(retained.get(getProbeKey(result)), result));
    evidence = { ...evidence, results: [...retained.values()], skipped: [...evidence.skipped, ...skipped] };

    const previousCount = failures.length;
    failures = listUnconfirmedFailures(evidence);
    const elapsedSeconds = (performance.now() - startTime) / 1000;
    const isImproving = failures.length < previousCount && elapsedSeconds < MAX_WINDOW_SECONDS;
    if (failures.length === 0 || !(isStillRecovering || isImproving || elapsedSeconds < windowSeconds)) return evidence;
    await sleep(RETRY_DELAY_MS, undefined, { signal: context.access.signal });
  }
}

/** A repetition that could not run leaves a failure standing, and one without tracing retains the traced drop. */
function mergeResults(previous: Result | undefined, latest: Result): Result {
  if (previous?.status !== "failed" || latest.status === "passed") return latest;
  return latest.status === "skipped" && latest.isExecFailure ? previous : { drop: previous.drop, ...latest };
}
