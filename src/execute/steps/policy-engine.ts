import { NAMESPACE } from "../../blueprint/plugins/flannel/objects.ts";
import { POLICY_ENGINE, POLICY_ENGINE_TABLE } from "../../blueprint/plugins/flannel/policy-engine.ts";
import type { PlanContext } from "../../plan/context.ts";
import { hasDeferredControlPlane } from "./record.ts";
import type { Step } from "./step.ts";

/**
 * kube-network-policies deletes its table only on SIGTERM. After a crash, the table would drop the selected pods' new
 * connections until a reboot. These steps precede the DaemonSet's deletion, so that an interrupted run repeats them.
 */
export function planPolicyTableRemoval(context: PlanContext): Step[] {
  const isPruned = context.objects.prune.some(
    ({ kind, metadata }) => kind === "DaemonSet" && metadata.namespace === NAMESPACE && metadata.name === POLICY_ENGINE,
  );
  if (!isPruned || hasDeferredControlPlane(context)) return [];
  // Regardless of --limit, since the DaemonSet leaves every node.
  return context.nodeStates
    .filter(({ state }) => state?.record)
    .map(({ node: { name } }) => ({
      name: "remove-policy-table",
      node: name,
      after: ["enroll", "api", "nodes", "roll-control-plane", "roll-worker"],
      effects: [{ action: "delete", target: `nftables table ${POLICY_ENGINE_TABLE}` }],
      run: (run) => run.host(name).call("deleteTable", { table: POLICY_ENGINE_TABLE }),
    }));
}
