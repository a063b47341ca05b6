import type { V1Service } from "@kubernetes/client-node";
import { writeStatus } from "../../agent/controllers/floating-addresses/allocator.ts";
import { isInPool, SERVICES_PATH, toServiceInfo } from "../../agent/controllers/floating-addresses/services.ts";
import { parsePool } from "../../blueprint/components/floating-addresses/objects.ts";
import { takesPoolAddress } from "../../blueprint/components/ingress/index.ts";
import { NAME as INGRESS_NAME } from "../../blueprint/components/ingress/traefik.ts";
import { SYSTEM_NAMESPACE } from "../../blueprint/objects.ts";
import { formatList } from "../../diagnostics/format.ts";
import { type FloatingReport, findFloatingProblems } from "../../diagnostics/health/floating-addresses.ts";
import type { Finding } from "../../diagnostics/types.ts";
import type { PlanContext } from "../../plan/context.ts";
import { isWithinLimit, type NodeState } from "../../plan/schedule.ts";
import { FLOATING } from "../../protocol/floating-addresses.ts";
import {
  canHoldEntry,
  hasAddressPool,
  isFloatingAddress,
  listAssignableAddresses,
  listFloatingEntries,
  listReservedAddresses,
} from "../../spec/floating-addresses.ts";
import type { Spec } from "../../spec/index.ts";
import { PORTS } from "../../spec/ports.ts";
import { formatPath } from "../../spec/problem.ts";
import { waitFor } from "../../util/wait.ts";
import { SETTLE_SECONDS, throwUnlessTolerated } from "../network-checks.ts";
import type { Run } from "../run.ts";
import { hasDeferredControlPlane } from "./record.ts";
import { type Step, stepsIf } from "./step.ts";

type Failure = Pick<Finding, "cause" | "message" | "fix">;

const INGRESS_SERVICE = `${SYSTEM_NAMESPACE}/${INGRESS_NAME}`;
const ATTEMPT_TIMEOUT_SECONDS = 2;

/** Moves a node's addresses to the others. It stays a last resort for them until its update ends. */
export async function releaseAddresses(run: Run, name: string, state: NodeState["state"]): Promise<void> {
  if (!state?.activeUnits.includes(FLOATING.unit) || (await run.host(name).call("releaseAddresses"))) return;
  run.note(`${name}: the agent did not move the node's floating addresses, so connections to them may fail briefly.`);
}

/** Probes the addresses that the cluster does not have yet. It needs `ip`, which `prepare` installs. */
export function planAddressChecks(context: PlanContext): Step[] {
  const { spec, nodeStates, observed, requests } = context;
  const probes = listFloatingEntries(spec).flatMap((entry) => {
    const prober = nodeStates.find(
      ({ node, state }) => state && isWithinLimit(requests, node.name) && canHoldEntry(spec, node, entry),
    )?.node;
    const reserved = listReservedAddresses(prober?.facts.link.networks ?? []);
    const addresses = listAssignableAddresses(entry.range).filter(
      (address) =>
        !reserved.includes(address) && !(observed.applied && isFloatingAddress(observed.applied.spec, address)),
    );
    return prober && addresses.length > 0 ? [{ entry, prober, addresses }] : [];
  });
  return stepsIf(probes.length > 0, {
    name: "check-addresses",
    after: probes.map(({ prober }) => `prepare:${prober.name}` as const),
    effects: [],
    async run(run) {
      const failures = probes.map(async ({ entry, prober, addresses }) => {
        const neighbors = await run
          .host(prober.name)
          .call("resolveNeighbors", { link: prober.facts.link.name, addresses });
        const used = addresses
          .filter((address) => neighbors[address])
          .map((address) => `${address} (${neighbors[address]})`);
        const failure: Failure = {
          cause: "address-in-use",
          message: `${formatPath(entry.path)}: another machine on the link of ${prober.name} has ${formatList(used)}`,
          fix: "Choose other addresses, or take these from that machine first.",
        };
        return used.length > 0 ? [failure] : [];
      });
      throwUnlessTolerated(run, context, (await Promise.all(failures)).flat());
    },
  });
}

/** With the pool, the allocator is gone too. kube-proxy would still divert the addresses in the Services' statuses. */
export function planAddressRemoval(context: PlanContext): Step[] {
  const configMap = context.objects.prune.find(
    ({ kind, metadata }) => kind === "ConfigMap" && metadata.name === FLOATING.name,
  );
  if (!configMap || hasDeferredControlPlane(context)) return [];
  const pool = parsePool(Object(configMap));
  const clearStatuses = async ({ kube }: Run): Promise<void> => {
    for (const service of await kube.list<V1Service>(SERVICES_PATH)) {
      const { key, isManaged, addresses, failureReason } = toServiceInfo(service);
      const isAssigned = isManaged && (failureReason || addresses.some((address) => isInPool(pool, address)));
      if (isAssigned && !(await writeStatus(kube, service, { addresses: [] }))) throw new Error(`${key} has changed`);
    }
  };
  return [
    {
      name: "unassign-addresses",
      after: ["enroll", "api", "configure-control-plane", "roll-control-plane"],
      effects: [
        { action: "delete", target: `every Service's address in ${pool.addresses.join(", ")}`, impact: "delete" },
      ],
      run: (run) =>
        waitFor("the Services' addresses to be removed", { timeoutSeconds: SETTLE_SECONDS, signal: run.signal }, () =>
          clearStatuses(run),
        ),
    },
  ];
}

export function planAddressVerification(context: PlanContext, hasChanges: boolean): Step[] {
  return stepsIf(listFloatingEntries(context.spec).length > 0 && !hasDeferredControlPlane(context), {
    name: "verify-addresses",
    after: ["record"],
    effects: [],
    async run(run) {
      const timeoutSeconds = hasChanges ? SETTLE_SECONDS : ATTEMPT_TIMEOUT_SECONDS;
      let failures: Failure[] = [];
      await waitFor("the floating addresses", { timeoutSeconds, signal: run.signal }, async () => {
        failures = [];
        failures = await findAddressFailures(run, context);
        if (failures.some(isClusterFailure)) throw new Error("an address has failed");
      }).catch((error) => (failures.length > 0 ? undefined : Promise.reject(error)));
      for (const failure of failures) if (!isClusterFailure(failure)) run.note(`${failure.message} [${failure.cause}]`);
      throwUnlessTolerated(run, context, failures.filter(isClusterFailure));
    },
  });
}

/** A fault in a user's Service does not fail the run. */
const isClusterFailure = ({ cause, message }: Failure): boolean =>
  cause !== "service-address" || message.includes(`Service ${INGRESS_SERVICE}`);

async function findAddressFailures(run: Run, { spec, nodeStates }: PlanContext): Promise<Failure[]> {
  const reports = await Promise.all(
    nodeStates
      .filter(({ desired }) => desired.units.includes(FLOATING.unit))
      .map(
        async ({ node: { name }, state }): Promise<FloatingReport> =>
          state ? { name, floating: await run.host(name).call("inspectFloatingAddresses") } : { name, isUnknown: true },
      ),
  );
  const groups = Map.groupBy(findFloatingProblems(reports), ([, { message }]) => message);
  const failures = [...groups.values()].flatMap((group) =>
    group.slice(0, 1).map(([, { cause, message, fix }]): Failure => {
      const details = group.flatMap(([node, { evidence = [] }]) => evidence.map((line) => `\n  ${node}: ${line}`));
      return { cause, message: `${formatList(group.map(([node]) => node))}: ${message}${details.join("")}`, fix };
    }),
  );
  if (failures.some(isClusterFailure)) return failures;
  return [
    ...failures,
    ...findMissingAddresses(spec, reports),
    ...(await probeVirtualIp(run, spec, nodeStates, reports)),
  ];
}

/** An agent that has not read the API reports no problem, and no address either. */
function findMissingAddresses(spec: Spec, reports: FloatingReport[]): Failure[] {
  const states = reports.flatMap(({ floating }) => floating ?? []);
  const known = states.flatMap(({ addresses }) => addresses);
  const { virtualIp } = spec.kubernetes;
  const missing = [
    ...(virtualIp && !known.some(({ address }) => address === virtualIp) ? [virtualIp] : []),
    ...(hasAddressPool(spec) && !states.some(({ isSynced }) => isSynced) ? ["loadBalancer.addresses"] : []),
    ...(takesPoolAddress(spec) && !known.some(({ service }) => service === INGRESS_SERVICE)
      ? ["the ingress controller's address"]
      : []),
  ];
  const fix = "`journalctl -u hawser-agent` on the nodes has the reason.";
  return missing.length > 0
    ? [{ cause: "address-no-holder", message: `no agent has configured ${formatList(missing)}`, fix }]
    : [];
}

async function probeVirtualIp(
  run: Run,
  { kubernetes }: Spec,
  nodeStates: NodeState[],
  reports: FloatingReport[],
): Promise<Failure[]> {
  const { virtualIp: address } = kubernetes;
  const holder = reports.find(({ floating }) =>
    floating?.addresses.some((entry) => entry.address === address && entry.isHeld),
  );
  const client = nodeStates.find(({ node, state }) => state && node.name !== holder?.name)?.node.name ?? holder?.name;
  if (!address || !holder || !client) return [];
  const attempts = [{ method: "connect" as const, address, port: PORTS.api }];
  const [reason] = await run.host(client).call("attempt", { attempts, timeoutSeconds: ATTEMPT_TIMEOUT_SECONDS });
  const message = `${client} cannot connect to port ${PORTS.api} of ${address}, which ${holder.name} holds: ${reason}`;
  return reason
    ? [{ cause: "address-unreachable", message, fix: "Allow that address in the firewalls between them." }]
    : [];
}
