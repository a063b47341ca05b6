import { PATHS } from "../../protocol/paths.ts";
import type { CheckedNode } from "../types.ts";
import { formatBytes, type HealthRule, type Problem } from "./problem.ts";

const MAX_QUOTA_RATIO = 0.8;
const TLS_PATH = `${PATHS.pki}/etcd`;
const ETCDCTL = `etcdctl --cacert ${TLS_PATH}/ca.crt --cert ${TLS_PATH}/healthcheck-client.crt --key ${TLS_PATH}/healthcheck-client.key`;

export const ETCD_DATA_FIX = `If the data is on a disk, mount it at ${PATHS.etcd}. If a majority of members has the right data, run \`hawser up --replace NAME\`. Otherwise use \`hawser restore\`.`;

export const findEtcdProblems: HealthRule = ({ etcd, isManaged }) => {
  if (!etcd) return [];
  const { hasLeader, alarm, sizeBytes, usedBytes, quotaBytes } = etcd;
  const problems: Problem[] = [];
  if (!hasLeader) {
    problems.push({
      cause: "etcd-member",
      message: "the etcd member has no leader",
      fix: "Start a majority of the control planes, and allow TCP 2380 between them. If a majority is lost, restore a backup.",
      isSymptom: true,
    });
  }
  if (alarm && alarm !== "NOSPACE") {
    const fix = isManaged ? ETCD_DATA_FIX : "Replace the corrupt member, or restore a backup.";
    problems.push({ cause: "etcd-data", message: `etcd has the alarm ${alarm}`, fix });
  }
  if (alarm === "NOSPACE" || (quotaBytes > 0 && sizeBytes > MAX_QUOTA_RATIO * quotaBytes)) {
    problems.push({
      cause: "etcd-space",
      message:
        alarm === "NOSPACE"
          ? "etcd has the alarm NOSPACE, and rejects writes"
          : `etcd's database exceeds ${MAX_QUOTA_RATIO * 100}% of its quota`,
      fix: `On each control plane in turn, run \`${ETCDCTL} defrag\`; then the same with \`alarm disarm\`. If most of the database is in use, delete objects or raise etcd's quota-backend-bytes first.`,
      evidence: [`size ${formatBytes(sizeBytes)}, in use ${formatBytes(usedBytes)}, quota ${formatBytes(quotaBytes)}`],
    });
  }
  return problems;
};

/** Compares etcd's member list with the control planes. Each problem is paired with the node that it concerns. */
export function findMembershipProblems(nodes: CheckedNode[]): [node: string, problem: Problem][] {
  const lists = nodes.flatMap(({ name, health }) =>
    health?.etcd?.members ? [{ name, list: health.etcd.members }] : [],
  );
  const { name: reader, list } = lists.find(({ list }) => Array.isArray(list)) ?? lists[0] ?? {};
  if (!reader || !list) return [];
  if (typeof list === "string") {
    const message = "etcd's member list could not be read";
    return [[reader, { cause: "health-unknown", message, fix: "Run again.", evidence: [list], isSymptom: true }]];
  }
  const cause = "etcd-member";
  const controlPlanes = nodes.filter(({ controlPlane }) => controlPlane);
  const memberProblems = list.flatMap(({ id, name, peerUrl, learner }): [string, Problem][] => {
    const address = URL.parse(peerUrl)?.hostname.replace(/[[\]]/g, "") ?? "";
    const node = controlPlanes.find((node) => node.name === name || node.addresses.includes(address));
    if (!node) {
      const message = `etcd has the member ${name || id} at ${peerUrl}, which is not a control plane of the cluster`;
      return [[reader, { cause, message, fix: `If that host is gone, run \`${ETCDCTL} member remove ${id}\` here.` }]];
    }
    const fix = "Run `hawser up`, which finishes the join.";
    return learner ? [[node.name, { cause, message: "the etcd member is a learner, and does not vote", fix }]] : [];
  });
  const removed = controlPlanes.filter(
    ({ name, health }) => health?.isManaged && !list.some((member) => member.name === name || member.name === ""),
  );
  return [
    ...memberProblems,
    ...removed.map(({ name }): [string, Problem] => [
      name,
      { cause, message: "the control plane is not a member of etcd", fix: `Run \`hawser up --replace ${name}\`.` },
    ]),
  ];
}
