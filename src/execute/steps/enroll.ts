import { randomUUID, X509Certificate } from "node:crypto";
import { pick } from "es-toolkit";
import type { Enrollment } from "../../agent/rpc/handlers/identity.ts";
import { blueprintNodeToInfo } from "../../blueprint/node-info.ts";
import type { Blueprint, ClusterNode } from "../../blueprint/types.ts";
import { belongsToCluster } from "../../inventory/identity.ts";
import type { PlanContext } from "../../plan/context.ts";
import type { NodeState } from "../../plan/schedule.ts";
import type { Spec } from "../../spec/index.ts";
import { PORTS } from "../../spec/ports.ts";
import type { Applied } from "../../state/applied.ts";
import type { EtcdStart } from "../../state/host-record.ts";
import type { ClusterPki } from "../../state/pki.ts";
import { joinHostPort } from "../../util/address.ts";
import type { Run } from "../run.ts";
import { buildAppliedRecord, writeApplied } from "./record.ts";
import type { Step } from "./step.ts";

export const getPeerUrl = (address: string): string => `https://${joinHostPort(address, PORTS.etcdPeer)}`;

/** Whether any etcd member has ever started. Until then, all control planes bootstrap etcd together. */
export function hasEtcdFormed({ observed }: PlanContext): boolean {
  return (
    Boolean(observed.applied?.established) ||
    [...observed.states.values()].some(({ controlPlane }) => controlPlane.hasEtcdData)
  );
}

/** On an empty etcd one API server starts first, since all would otherwise write the same few hundred objects. */
export function selectFirstApiServer(context: PlanContext): string | undefined {
  if (hasEtcdFormed(context)) return undefined;
  return context.schedule.direct.find(({ node }) => node.controlPlane)?.node.name;
}

export function isEnrolled({ node, state }: NodeState, { identity }: PlanContext): boolean {
  return (
    belongsToCluster(state, identity) && Boolean(node.controlPlane ? state?.controlPlane.hasPki : state?.caFingerprint)
  );
}

export function buildInitialCluster(spec: Spec, controlPlanes: NodeState[]): EtcdStart {
  const members = controlPlanes.map(({ node }) => `${node.name}=${getPeerUrl(node.primaryAddress)}`);
  return { state: "new", members: members.join(","), token: `${spec.name}-${randomUUID()}` };
}

/** The configuration that a control plane receives in addition to the cluster PKI. */
interface MemberConfig {
  applied: Applied;
  etcd?: EtcdStart;
}

export function buildEnrollment({ spec, nodes }: Blueprint, node: ClusterNode, pki: ClusterPki): Enrollment {
  const { name, controlPlane, podCidrs, facts } = node;
  return {
    cluster: { name: spec.name, caFingerprint: new X509Certificate(pki["ca.crt"] ?? "").fingerprint256 },
    node: { name, controlPlane, podCidrs, addresses: facts.addresses },
    pki: controlPlane ? pki : pick(pki, ["ca.crt"]),
    members: nodes.map(blueprintNodeToInfo),
  };
}

export async function enrollNode(
  run: Run,
  blueprint: Blueprint,
  node: ClusterNode,
  memberConfig?: MemberConfig,
): Promise<void> {
  const host = run.host(node.name);
  const pki = await run.getPki();
  if (memberConfig) await host.call("recordApplied", memberConfig.applied);
  await host.call("enroll", { ...buildEnrollment(blueprint, node, pki), etcd: memberConfig?.etcd });
  if (node.controlPlane) run.pkiHolders.add(node.name);
}

/** The first writes of a run: the start record and, for a new cluster, the initial etcd members. */
export function planEnrollStep(context: PlanContext): Step {
  const { identity, nodeStates, spec, blueprint } = context;
  const controlPlanes = nodeStates.filter(({ node }) => node.controlPlane);
  const recorded = controlPlanes.find((nodeState) => isEnrolled(nodeState, context))?.state?.record?.etcd;
  const isInitialMember = (nodeState: NodeState): boolean =>
    !isEnrolled(nodeState, context) &&
    (recorded?.members.split(",").some((member) => member.startsWith(`${nodeState.node.name}=`)) ?? true);
  const initialMembers = hasEtcdFormed(context) ? [] : controlPlanes.filter(isInitialMember);
  return {
    name: "enroll",
    title: identity ? undefined : "create the cluster's keys",
    after: ["prepare", "firewall", "preflight", "check-endpoint", "check-resolvers", "check-addresses", "snapshot"],
    effects: initialMembers.map(({ node }) => ({
      action: "create",
      target: `the cluster's keys and record on ${node.name}`,
    })),
    async run(run) {
      const [first] = initialMembers;
      if (first && !identity) {
        const pki = await run.host(first.node.name).call("createPki");
        run.getPki = async () => pki;
      }
      const applied = buildAppliedRecord("start", context);
      await writeApplied(run, applied);
      const etcd = recorded ?? buildInitialCluster(spec, controlPlanes);
      await Promise.all(initialMembers.map(({ node }) => enrollNode(run, blueprint, node, { applied, etcd })));
    },
  };
}
