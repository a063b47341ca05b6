import { differenceWith, isEqual } from "es-toolkit";
import { getApiEndpoint, LOCAL_ENDPOINT } from "../../blueprint/endpoint.ts";
import type { PlanContext } from "../../plan/context.ts";
import { isNew } from "../../plan/node-phase.ts";
import {
  canBeProbed,
  listHostsToAdd,
  listResolverGroups,
  type PreflightContext,
  preflight,
  verifyNetwork,
  verifyResolvers,
} from "../network-checks.ts";
import { type Step, stepsIf } from "./step.ts";

/** The preflight depends on no download, and `enroll` depends on it. */
export function planPreflightSteps(context: PreflightContext): Step[] {
  return stepsIf(listHostsToAdd(context).length > 0, {
    name: "preflight",
    after: ["retire", "firewall"],
    concurrencyGroup: { name: "preflight", width: 1 },
    effects: [],
    run: (run) =>
      preflight(run, context).catch(async (error) => {
        // The host may be the wrong machine, whose services the rules would block.
        const hostsWithoutFirewall = listHostsToAdd(context).filter(({ state }) => !state?.firewall?.present);
        await Promise.allSettled(hostsWithoutFirewall.map(({ node }) => run.host(node.name).call("withdrawFirewall")));
        throw error;
      }),
  });
}

/** Runs last, so that a network failure fails the run but blocks no repair. */
export function planVerifySteps(context: PlanContext, hasChanges: boolean): Step[] {
  return stepsIf(canBeProbed(context), {
    name: "verify",
    after: ["record"],
    effects: [],
    run: (run) => verifyNetwork(run, context, hasChanges),
  });
}

/**
 * Checks from every node that the new endpoint reaches this cluster (before any restart), and that its name verifies
 * (before the switch).
 */
export function planEndpointChecks({ stagedChanges: { endpoint: change }, retained, nodeStates }: PlanContext): Step[] {
  const endpoint = getApiEndpoint(retained.spec);
  const verifiesName = change?.active === endpoint;
  if (!change || change.isFinished || (endpoint === LOCAL_ENDPOINT && !verifiesName)) return [];
  return nodeStates
    .filter((nodeState) => nodeState.state && !isNew(nodeState))
    .map(({ node }) => ({
      name: "check-endpoint",
      node: node.name,
      effects: [],
      run: (run) => run.host(node.name).call("checkEndpoint", { endpoint, verifiesName }),
    }));
}

/** CoreDNS is Ready whether or not its upstreams respond, so no rollout would show a wrong address. */
export function planResolverChecks(context: PlanContext): Step[] {
  const { applied } = context.observed;
  const newGroups = differenceWith(
    listResolverGroups(context.spec),
    applied ? listResolverGroups(applied.spec) : [],
    isEqual,
  );
  return stepsIf(applied?.established && newGroups.length > 0, {
    name: "check-resolvers",
    effects: [],
    run: (run) => Promise.all(newGroups.map((group) => verifyResolvers(run, context, group))),
  });
}
