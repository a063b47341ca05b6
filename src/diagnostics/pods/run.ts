import { partition } from "es-toolkit";
import pLimit from "p-limit";
import type { PodResponse } from "../../kube/pod-access.ts";
import { PORTS } from "../../spec/ports.ts";
import { waitFor } from "../../util/wait.ts";
import { groupValues } from "../group.ts";
import { attemptFromHosts, type Hosts } from "../hosts.ts";
import type { Outcome, Probe, Result } from "../types.ts";
import type { Access, ApiServer } from "./access.ts";
import type { Deployed } from "./deploy.ts";
import { buildProbeCommand, parseOutcomes } from "./script.ts";
import { getPodName, type Role } from "./workload.ts";

const MAX_CONCURRENT_SESSIONS = 100;
const MAX_CONCURRENT_REQUESTS = 200;
const TIMEOUT_MARGIN_SECONDS = 2;

export interface ProbeContext {
  access: Access;
  hosts: Hosts;
  deployed: Deployed;
  timeoutSeconds: number;
}

/** Runs the probes of a running cluster concurrently, each from its source. */
export async function runPodProbes(context: ProbeContext, probes: Probe[]): Promise<Result[]> {
  const { hosts, timeoutSeconds } = context;
  const [fromApi, others] = partition(probes, ({ kind }) => kind === "api-to-pod");
  const [fromHosts, fromPods] = partition(
    others,
    ({ kind, from }) => kind === "host-to-pod" || (kind === "node-port" && hosts.has(from)),
  );
  const results = await Promise.all([
    attemptFromHosts(hosts, fromHosts, timeoutSeconds),
    pLimit(MAX_CONCURRENT_REQUESTS).map(fromApi, (probe) => runProxyProbe(context, probe)),
    pLimit(MAX_CONCURRENT_SESSIONS)
      .map(
        groupValues(fromPods, ({ from }) => from),
        ([node, nodeProbes]) => runProbesInPod(context, node, nodeProbes),
      )
      .then((all) => all.flat()),
  ]);
  context.access.signal?.throwIfAborted();
  return results.flat();
}

function getPodRef({ deployed }: ProbeContext, node: string, role: Role): { namespace: string; name: string } {
  return { namespace: deployed.namespace, name: getPodName(role, deployed.pods.get(node)?.index ?? 0) };
}

function toOutcome(response: PodResponse): Outcome {
  if ("output" in response) return { status: "passed" };
  // A 403 implies nothing about the network.
  return {
    status: response.status === 403 ? "skipped" : "failed",
    detail: response.problem,
    isUnreachable: response.isUnreachable,
  };
}

async function runProxyProbe(context: ProbeContext, probe: Probe): Promise<Result> {
  const { access, timeoutSeconds } = context;
  const server = access.apiServers.find(({ name }) => name === probe.from);
  const request = { ...getPodRef(context, probe.to ?? "", "server"), port: probe.port, timeoutSeconds };
  let outcome: Outcome = { status: "failed" };
  await waitFor("a response", { timeoutSeconds: timeoutSeconds - 0.1, signal: access.signal }, async () => {
    if (server) outcome = toOutcome(await server.proxy(request));
    if (outcome.status === "failed") throw new Error(outcome.detail);
  }).catch(() => {});
  return { ...probe, ...outcome };
}

/** The exec is itself a probe of the path from the API server to the kubelet. */
async function runProbesInPod(context: ProbeContext, node: string, probes: Probe[]): Promise<Result[]> {
  const { access, timeoutSeconds } = context;
  // A node's own API server is preferred, as no network lies between them.
  const server: ApiServer | undefined = access.apiServers.find(({ name }) => name === node) ?? access.apiServers[0];
  if (!server) return [];
  const response = await server.exec({
    ...getPodRef(context, node, "client"),
    command: buildProbeCommand(probes, timeoutSeconds),
    timeoutSeconds: {
      toStart: timeoutSeconds + TIMEOUT_MARGIN_SECONDS,
      toFinish: 3 * (timeoutSeconds + TIMEOUT_MARGIN_SECONDS),
    },
  });
  const outcomes = parseOutcomes("output" in response ? response.output : "", probes);
  const isIncomplete = "output" in response && outcomes.size < probes.length;
  const execOutcome = toOutcome(isIncomplete ? { problem: "the probes in the pod did not finish" } : response);
  const skippedOutcome: Outcome = {
    status: "skipped",
    detail: `no command could be run in the pod: ${execOutcome.detail}`,
    isExecFailure: true,
  };
  return [
    {
      kind: "api-to-kubelet",
      from: server.name,
      to: node,
      protocol: "tcp",
      address: "",
      port: PORTS.kubelet,
      ...execOutcome,
    },
    ...probes.map((probe) => ({ ...probe, ...(outcomes.get(probe) ?? skippedOutcome) })),
  ];
}
