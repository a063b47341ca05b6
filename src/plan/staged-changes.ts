/**
 * Settings whose old and new values must both work for a while. The new one is first accepted everywhere, then clients
 * switch to it, and then the old one is retired. Each stage is one pass of `up`, over a spec of its own. Pure.
 */

import { mapValues, union, without } from "es-toolkit";
import { get } from "es-toolkit/compat";
import type { HostState } from "../agent/rpc/handlers/observe.ts";
import { getApiEndpoint, LOCAL_ENDPOINT } from "../blueprint/endpoint.ts";
import type { ObservedState } from "../inventory/observe.ts";
import { getNotReadyReason } from "../kube/nodes.ts";
import { ISSUER_FLAG } from "../protocol/rpc.ts";
import type { Spec } from "../spec/index.ts";
import { getTyphaMode, withTyphaMode } from "../spec/plugins/typha.ts";
import type { StagedChange, StagedChanges } from "../state/applied.ts";
import { splitHostPort } from "../util/address.ts";
import { mergeSettings } from "../util/merge.ts";

interface StagedSetting {
  label: string;
  /** The values that are accepted. Clients use the first. */
  read(spec: Spec): string[];
  write(spec: Spec, active: string, others: string[]): Spec;
  /** Whether a host is observed to reject `value`, regardless of the record. */
  isRejected?(state: HostState, value: string): boolean;
  /** How long after the switch a client may still use the old value. */
  retentionMs: number;
}

export const STAGED_SETTINGS: Record<keyof StagedChanges, StagedSetting> = {
  endpoint: {
    label: "kubernetes.endpoint",
    read: (spec) => [getApiEndpoint(spec)],
    write(spec, active, others) {
      const names = without(others, LOCAL_ENDPOINT).map((endpoint) => splitHostPort(endpoint).host);
      const endpoint = active === LOCAL_ENDPOINT ? undefined : active;
      return { ...spec, kubernetes: { ...spec.kubernetes, endpoint, sans: union(spec.kubernetes.sans, names) } };
    },
    retentionMs: 0,
  },
  issuer: {
    label: ISSUER_FLAG,
    read({ overrides, dns }) {
      const args = (get(overrides.kubeadm.clusterConfiguration, "apiServer.extraArgs") ?? []) as Record<
        string,
        string
      >[];
      const issuers = args.flatMap(({ name, value = "" }) => (name === ISSUER_FLAG ? value : []));
      return issuers.length > 0 ? issuers : [`https://kubernetes.default.svc.${dns.domain}`];
    },
    write(spec, active, others) {
      const { kubeadm } = spec.overrides;
      const extraArgs = [active, ...others].map((value) => ({ name: ISSUER_FLAG, value }));
      const clusterConfiguration = mergeSettings(kubeadm.clusterConfiguration, { apiServer: { extraArgs } });
      return { ...spec, overrides: { ...spec.overrides, kubeadm: { ...kubeadm, clusterConfiguration } } };
    },
    isRejected: ({ controlPlane }, value) => controlPlane.issuers?.includes(value) === false,
    // The kubelet replaces a pod's token within 24 hours.
    retentionMs: 25 * 3600 * 1000,
  },
  // Typha is ready, and its port is open, before any Felix connects to it and until the last has disconnected.
  typha: {
    label: "Calico's typha mode",
    read(spec) {
      const mode = getTyphaMode(spec);
      return mode === "standby" ? ["disabled", "enabled"] : [mode];
    },
    write(spec, active, others) {
      if (active === "enabled") return withTyphaMode(spec, "enabled");
      return withTyphaMode(spec, others.length > 0 ? "standby" : "disabled");
    },
    retentionMs: 0,
  },
};

export function listStagedChanges(changes: StagedChanges): [keyof StagedChanges, StagedChange][] {
  return Object.entries(changes) as [keyof StagedChanges, StagedChange][];
}

/** The stage that this pass applies, for each setting that cannot go straight to the file's value. */
export function planStagedChanges(spec: Spec, { applied, cluster, states }: ObservedState, now: number): StagedChanges {
  if (!applied?.established) return {};
  // With no node Ready, as when the old endpoint is gone, no client is left to keep connected.
  const hasNoClients = cluster?.nodes.every((node) => getNotReadyReason(node));
  const entries = Object.entries(STAGED_SETTINGS).flatMap(([key, setting]) => {
    const [desired, previous] = [spec, applied.spec].map(setting.read) as [string[], string[]];
    const [active = ""] = previous;
    const current = applied.stagedChanges?.[key as keyof StagedChanges];
    if ((key === "endpoint" && hasNoClients) || (!current && desired[0] === active)) return [];
    const start: StagedChange = current ?? { stage: "switch", active, accepted: previous, isFinished: true };
    const isRejected = states.values().some((state) => setting.isRejected?.(state, desired[0] ?? ""));
    // No stage can be verified while the API is down.
    const next = cluster ? advanceStage(start, desired, isRejected, now - setting.retentionMs) : start;
    return next ? [[key, next]] : [];
  });
  return Object.fromEntries(entries);
}

/** Undefined for the last stage, which is the file's own spec. */
function advanceStage(
  current: StagedChange,
  desired: string[],
  isRejected: boolean,
  retirementTime: number,
): StagedChange | undefined {
  const [target = ""] = desired;
  const { stage, active, isFinished, switchedAt = 0 } = current;
  const accepted = union(current.accepted, desired);
  const isAcceptedEverywhere = !isRejected && current.accepted.includes(target) && (isFinished || stage === "switch");
  if (target !== active && isAcceptedEverywhere)
    return { stage: "switch", active: target, accepted, isFinished: false };
  if (stage === "switch" && !isFinished) return current;
  if (target !== active) return { ...current, stage: "accept", accepted, isFinished: false };
  return switchedAt > retirementTime ? { ...current, stage: "switch", accepted, isFinished: true } : undefined;
}

/** The spec of this pass. */
export function applyStagedChanges(spec: Spec, changes: StagedChanges): Spec {
  return listStagedChanges(changes).reduce(
    (staged, [key, { active, accepted }]) => STAGED_SETTINGS[key].write(staged, active, without(accepted, active)),
    spec,
  );
}

export function finishStages(changes: StagedChanges, now: number): StagedChanges {
  return mapValues(changes as Required<StagedChanges>, (change) =>
    change.isFinished ? change : { ...change, isFinished: true, ...(change.stage === "switch" && { switchedAt: now }) },
  );
}

export function hasUnfinishedStage(changes: StagedChanges): boolean {
  return Object.values(changes).some(({ isFinished }) => !isFinished);
}

export function listStageNotes(changes: StagedChanges): string[] {
  return listStagedChanges(changes).flatMap(([key, { stage, active, accepted, isFinished, switchedAt }]) => {
    const { label, retentionMs } = STAGED_SETTINGS[key];
    const others = without(accepted, active).join(", ");
    if (isFinished) {
      const time = switchedAt && new Date(switchedAt + retentionMs).toISOString();
      return time ? `${label}: ${others} stays accepted until an \`up\` after ${time}, whatever the file lists.` : [];
    }
    return stage === "accept"
      ? `${label} changes in stages, and this is stage 1 of 3: ${others} is accepted beside ${active}. Then clients switch, and then the old value is retired.`
      : `${label} changes in stages, and this is stage 2 of 3: clients switch to ${active}.`;
  });
}
