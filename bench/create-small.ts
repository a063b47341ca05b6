import { compareCreateTimes, SMALL } from "./cluster-race.ts";
import type { Measurement } from "./measure.ts";

/** A new cluster of 1 control plane and 2 workers, against the documented kubeadm procedure. */
export default function benchmarkCreateSmall(): Promise<Measurement> {
  return compareCreateTimes(SMALL);
}
