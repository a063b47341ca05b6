import * as z from "zod";
import { field, parsed } from "../field.ts";
import { quoteValue, rejectValue } from "../problem.ts";

function parsePercentage(text: string): string {
  const percent = Number(/^(\d{1,3}) ?%$/.exec(text)?.[1]);
  if (percent >= 1 && percent <= 100) return `${percent}%`;
  return rejectValue(
    `${quoteValue(text)} is not a budget`,
    "Write a count of 1 or more, or a whole percentage from 1% to 100%.",
  );
}

const defineBudget = (): z.ZodType<number | string, number | string> =>
  z.union([z.int().min(1), parsed("percentage", parsePercentage)]);

const drain = z.strictObject({
  timeoutSeconds: field(z.int().min(1).max(86_400).default(300), {
    description: "How long a drain may take. After that the node is uncordoned and the run stops.",
    example: 900,
  }),
  gracePeriodSeconds: field(z.int().min(0).max(86_400).optional(), {
    description: "How long an evicted pod has to end.",
    example: 60,
    derived: "each pod's own",
  }),
  deleteEmptyDirData: field(z.boolean().default(false), {
    description: "Whether to evict pods with an emptyDir volume, whose data is then lost.",
    example: true,
  }),
  evictUnmanaged: field(z.boolean().default(false), {
    description: "Whether to evict pods that have no controller, and so will not come back.",
    example: true,
  }),
});

const settings = z.strictObject({
  maxUnavailableWorkers: field(defineBudget().default("10%"), {
    description: "How many workers may be down at once: a count, or a percentage of all, rounded down but at least 1.",
    example: 2,
  }),
  maxUnavailableControlPlanes: field(defineBudget().default(1), {
    description: "The same for control planes. Hawser takes fewer where etcd would lose its quorum.",
    example: 2,
  }),
  timeoutSeconds: field(z.int().min(10).max(86_400).default(240), {
    description: "How long a node, or a part of a control plane, has to come up. It is then rolled back.",
    example: 600,
  }),
  drain: field(drain.prefault({}), {
    description: "How a node is emptied before its kubelet is upgraded, or before it is removed.",
    example: { deleteEmptyDirData: true },
  }),
});

export const upgrade = field(settings.prefault({}), {
  description: "How much of the cluster an upgrade or a reconfiguration may take down at once.",
  example: { maxUnavailableWorkers: "25%" },
});
