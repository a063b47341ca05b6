/** Each ordinal is evaluated against each peer pod, so their count is limited. */
const MAX_ORDINALS = 100;

/** The labels that a controller adds to its template's, where they can be known: one set for each distinct pod. */
export function getControllerLabels(kind = "", name = "", replicas = 1): Record<string, string>[] {
  if (kind === "Job") return [{ "job-name": name, "batch.kubernetes.io/job-name": name }];
  if (kind !== "StatefulSet") return [{}];
  return Array.from({ length: Math.min(Math.max(replicas, 1), MAX_ORDINALS) }, (_, ordinal) => ({
    "statefulset.kubernetes.io/pod-name": `${name}-${ordinal}`,
    "apps.kubernetes.io/pod-index": String(ordinal),
  }));
}
