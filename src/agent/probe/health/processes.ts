/** The systemd units and static pods that should run on a host and do not. */
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { BALANCER, PATHS, UNITS } from "../../../protocol/paths.ts";
import { COMPONENTS } from "../../../protocol/rpc.ts";
import { PORTS } from "../../../spec/ports.ts";
import { getErrorMessage } from "../../../util/errors.ts";
import { withTimeout } from "../../../util/wait.ts";
import { signal } from "../../command.ts";
import { checkRuntime } from "../../cri.ts";
import { explainContainerFailure, explainUnitFailure } from "../../logs.ts";
import { hasEtcdData } from "../../rpc/handlers/etcd-identity.ts";
import { listProbeUrls } from "../../rpc/handlers/health.ts";
import { checkHttpOk, readPod } from "../../rpc/handlers/static-pods.ts";
import { readUnitStates } from "../../systemd.ts";
import { isListening } from "../attempt.ts";

export interface ProcessFailure {
  name: string;
  /** `unhealthy`: the process runs, and may fail only because of something that it depends on. */
  state: "stopped" | "missing" | "unhealthy";
  detail?: string;
  log: string[];
}

const CONFIRMATION_DELAY_MS = 500;
const RUNTIME_TIMEOUT_SECONDS = 5;

const toLogLines = (excerpt: string): string[] => excerpt.split("\n").flatMap((line) => line.trim() || []);
const getManifestPath = (name: string): string => `${PATHS.manifests}/${name}.yaml`;

/** Returns the error message if `check` fails twice, so that one slow response is not a failure. */
async function findConfirmedFailure(check: () => Promise<unknown>): Promise<string | undefined> {
  try {
    await Promise.try(check).catch(() => sleep(CONFIRMATION_DELAY_MS, undefined, { signal }).then(check));
    return undefined;
  } catch (error) {
    return getErrorMessage(error);
  }
}

export async function listFailedUnits(units: string[]): Promise<ProcessFailure[]> {
  const states = await readUnitStates(units);
  const failures = units.map(async (name): Promise<ProcessFailure[]> => {
    const isActive = states[name]?.active;
    const detail =
      isActive && name === UNITS.containerd
        ? await findConfirmedFailure(() =>
            withTimeout("the CRI status request", RUNTIME_TIMEOUT_SECONDS, checkRuntime()),
          )
        : undefined;
    if (isActive && !detail) return [];
    return [
      { name, state: isActive ? "unhealthy" : "stopped", detail, log: toLogLines(await explainUnitFailure(name)) },
    ];
  });
  return (await Promise.all(failures)).flat();
}

/** On an unmanaged host, a component is expected if its manifest or its data exists: etcd may be external. */
export async function listFailedComponents(
  isManagedControlPlane: boolean,
  managedPaths: string[],
): Promise<ProcessFailure[]> {
  const isExpected = (name: string): boolean =>
    existsSync(getManifestPath(name)) ||
    (name === BALANCER ? managedPaths.includes(getManifestPath(name)) : isManagedControlPlane) ||
    (name === "etcd" && hasEtcdData() && existsSync(getManifestPath("kube-apiserver")));
  return (await Promise.all([...COMPONENTS, BALANCER].filter(isExpected).map(inspectComponent))).flat();
}

async function inspectComponent(name: string): Promise<ProcessFailure[]> {
  const path = getManifestPath(name);
  if (!existsSync(path)) return [{ name, state: "missing", detail: path, log: [] }];
  const detail = await findConfirmedFailure(() => checkComponent(name));
  if (!detail) return [];
  const log = toLogLines(await explainContainerFailure(name));
  return [{ name, state: detail.includes("ECONNREFUSED") ? "stopped" : "unhealthy", detail, log }];
}

/** Sends the manifest's own probes, so that custom ports and addresses are followed. */
async function checkComponent(name: string): Promise<void> {
  if (name === BALANCER) {
    if (await isListening("127.0.0.1", PORTS.balancer)) return;
    throw new Error(`connect ECONNREFUSED 127.0.0.1:${PORTS.balancer}`);
  }
  const containers = readPod(getManifestPath(name))?.spec?.containers;
  if (!containers) throw new Error(`${getManifestPath(name)} is not a Pod manifest`);
  await Promise.all(containers.flatMap(listProbeUrls).map(checkHttpOk));
}
