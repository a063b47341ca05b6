import { compareCreateTimes, HA } from "./cluster-race.ts";
import type { Measurement } from "./measure.ts";

/** A new cluster of 3 control planes and 3 workers, against the documented kubeadm procedure. */
export default function benchmarkCreateHa(): Promise<Measurement> {
  return compareCreateTimes(HA);
}
