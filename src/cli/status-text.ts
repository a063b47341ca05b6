import { minBy } from "es-toolkit";
import { formatFinding, formatNote } from "../diagnostics/report/text.ts";
import type { NodeStatus, Status } from "../operations/status.ts";
import { toYaml } from "../util/formats.ts";
import { formatTable } from "./table.ts";

const DAY_MS = 24 * 3600 * 1000;

export const formatSpec = (spec: unknown): string => toYaml(spec);

function formatExpiry(time: string): string {
  const days = Math.floor((Date.parse(time) - Date.now()) / DAY_MS);
  return `${time.slice(0, 10)} (${days < 0 ? "EXPIRED" : `${days} days`})`;
}

function formatAge(time: string): string {
  const minutes = Math.max(0, Math.floor((Date.now() - Date.parse(time)) / 60_000));
  if (minutes < 120) return `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} hours` : `${Math.floor(minutes / (24 * 60))} days`;
}

function formatNodeState({ ready, cordoned }: NodeStatus): string {
  return (ready === null ? "Unknown" : ready ? "Ready" : "NotReady") + (cordoned ? ",cordoned" : "");
}

export function formatStatus(
  { name, isApiAvailable, applied, newestSnapshot, nodes, problems, notes }: Status,
  options: { certificates?: boolean },
): string {
  const rows = nodes.map((node) => {
    const [, firstExpiry] = minBy(Object.entries(node.expiries), ([, time]) => Date.parse(time)) ?? [];
    return [
      node.name,
      formatNodeState(node),
      node.roles.join(","),
      node.version ?? "",
      node.addresses.join(","),
      node.podCidrs.join(","),
      firstExpiry ? formatExpiry(firstExpiry) : "",
    ];
  });
  const certificates = nodes.flatMap((node) =>
    Object.entries(node.expiries).map(([certificateName, time]) => [node.name, certificateName, formatExpiry(time)]),
  );
  return [
    `Cluster ${name}${isApiAvailable ? "" : ": the API is unavailable"}`,
    ...(applied
      ? [`Applied by ${applied.by} at ${applied.at}${applied.complete ? "" : "; that run has not finished"}`]
      : []),
    newestSnapshot
      ? `Newest snapshot: ${formatAge(newestSnapshot.takenAt)} old, ${newestSnapshot.path} on ${newestSnapshot.node}`
      : "No snapshot yet",
    "",
    formatTable([["NODE", "STATE", "ROLES", "VERSION", "ADDRESS", "PODS", "FIRST EXPIRY"], ...rows]),
    ...(options.certificates ? ["", formatTable([["NODE", "CERTIFICATE", "EXPIRES"], ...certificates])] : []),
    ...nodes.filter(({ roles }) => roles.length === 0).map(({ name }) => `${name}: the node is not in the file`),
    ...notes.map(formatNote),
    ...problems.flatMap((problem) => ["", ...formatFinding(problem)]),
  ].join("\n");
}
