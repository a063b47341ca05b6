/** `applied.json`: the state of the last run, stored on control planes and in backups. */

import * as z from "zod";
import { METRICS_SERVER_FIELD } from "../spec/fields/metrics-server.ts";
import type { Spec } from "../spec/index.ts";
import { withTyphaMode } from "../spec/plugins/typha.ts";
import { clusterSchema, completeSpec } from "../spec/schema.ts";
import { HawserError } from "../util/errors.ts";
import type { ObjectRef } from "../util/kube-object.ts";
import { getFormat1Settings } from "./applied-format-1.ts";
import type { HostFacts } from "./host-facts.ts";
import type { RetainedSettings } from "./retained-settings.ts";

export const APPLIED_FORMAT = 2;

const stagedChange = z.object({
  stage: z.enum(["accept", "switch"]),
  /** The value that clients use. */
  active: z.string(),
  accepted: z.array(z.string()),
  /** Whether every node has this stage. */
  isFinished: z.boolean(),
  /** In milliseconds since 1970. */
  switchedAt: z.number().optional(),
});
const stagedChanges = z.object({ endpoint: stagedChange, issuer: stagedChange, typha: stagedChange }).partial();

export type StagedChange = z.output<typeof stagedChange>;
export type StagedChanges = z.output<typeof stagedChanges>;

export interface Applied extends RetainedSettings {
  format: typeof APPLIED_FORMAT;
  /** Incremented on each write, to detect the stale copy of a control plane that was offline. */
  serial: number;
  spec: Spec;
  by: string;
  at: string;
  /** False from the start of a run until its end. */
  complete: boolean;
  /** True once any run has completed: from then on there may be workloads to protect. */
  established: boolean;
  /** Each node's data, for use when it is unreachable. */
  nodes: Record<string, { controlPlane: boolean; podCidrs: string[]; facts: HostFacts }>;
  objects: ObjectRef[];
  /** The nodes that the last removal deleted, so that its command can be repeated. */
  removed?: string[];
  /** After a restore: nodes that the backup has, and that no longer exist. */
  lost?: string[];
  /** A digest of what was last uploaded for kubeadm's own use. */
  kubeadm?: string;
  /** The settings that are in transition to the value in `spec`. */
  stagedChanges?: StagedChanges;
}

const strings = z.array(z.string());

const hostFacts = z.looseObject({
  arch: z.enum(["amd64", "arm64"]),
  addresses: strings,
  link: z.object({ name: z.string(), mtu: z.number(), networks: strings }),
});

const format1 = z.object({
  serial: z.int(),
  spec: clusterSchema.transform(completeSpec),
  by: z.string(),
  at: z.string(),
  complete: z.boolean(),
  established: z.boolean(),
  nodes: z.record(z.string(), z.object({ controlPlane: z.boolean(), podCidrs: strings, facts: hostFacts })),
  objects: z.array(
    z.object({
      apiVersion: z.string(),
      kind: z.string(),
      metadata: z.object({ name: z.string(), namespace: z.string().optional() }),
    }),
  ),
  removed: strings.optional(),
  lost: strings.optional(),
  kubeadm: z.string().optional(),
});

const SCHEMAS: Record<number, z.ZodType<Omit<Applied, "format">>> = {
  1: format1.transform((applied) => ({
    ...applied,
    // The schema fills in `auto`, but the release that wrote this had no Typha.
    spec: withTyphaMode(applied.spec, "disabled"),
    ...getFormat1Settings(applied.spec),
  })),
  2: format1.extend({
    stagedChanges: stagedChanges.optional(),
    defaults: z.record(z.string(), z.unknown()),
    versions: z.record(z.string(), z.string().regex(/^(\d+\.\d+|none$)/)),
  }),
};

/** For a cluster that was created before metrics-server became a default. */
function withoutMetricsServer(applied: Applied): Applied {
  return {
    ...applied,
    spec: { ...applied.spec, metricsServer: { enabled: false } },
    defaults: { ...applied.defaults, [METRICS_SERVER_FIELD]: false },
  };
}

/** Validates `stored`, and migrates it from an earlier format. `source` names it in errors. */
export function parseApplied(stored: unknown, source: string): Applied {
  // Format 1 has no `format` key.
  const { format = 1 } = Object(stored);
  if (format > APPLIED_FORMAT) {
    throw new HawserError(`${source} has format ${format}, and this Hawser reads up to ${APPLIED_FORMAT}`, {
      fix: "Upgrade Hawser.",
    });
  }
  const result = SCHEMAS[format]?.safeParse(stored, { jitless: true });
  if (result?.success) {
    const applied: Applied = { ...result.data, format: APPLIED_FORMAT };
    return "metricsServer" in Object(stored).spec ? applied : withoutMetricsServer(applied);
  }
  const [issue = { path: ["format"], message: `${JSON.stringify(format)} is not a format` }] =
    result?.error.issues ?? [];
  throw new HawserError(`${source} is invalid at ${issue.path.join(".") || "its top level"}: ${issue.message}`, {
    fix: "If a newer Hawser wrote it, upgrade Hawser. Otherwise use the copy of another control plane, or of a backup.",
  });
}
