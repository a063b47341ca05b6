import type { V1Node } from "@kubernetes/client-node";
import { getApiEndpoint } from "../../blueprint/endpoint.ts";
import { withQuery } from "../../kube/client.ts";
import { isEvicted } from "../../plan/preconditions/drain.ts";
import type { Effect } from "../../util/change.ts";
import { getErrorMessage, HawserError } from "../../util/errors.ts";
import type { Run } from "../run.ts";
import { awaitEndpointController } from "./controllers.ts";

/** Marks a cordon as managed, so that a later run removes it and no run removes an operator's. */
const CORDONED_ANNOTATION = "hawser.io/cordoned";

export const buildDrainEffect = (nodeName: string): Effect => ({ action: "drain", target: nodeName, impact: "evict" });

async function setCordon({ kube }: Run, name: string, isCordoned: boolean): Promise<void> {
  const path = `/api/v1/nodes/${name}`;
  const node = await kube.get<V1Node>(path);
  if (!node || (isCordoned ? node.spec?.unschedulable : !node.metadata?.annotations?.[CORDONED_ANNOTATION])) return;
  await kube.patch(path, {
    metadata: { annotations: { [CORDONED_ANNOTATION]: isCordoned ? "true" : null } },
    spec: { unschedulable: isCordoned || null },
  });
}

export function uncordonNode(run: Run, name: string): Promise<void> {
  return setCordon(run, name, false);
}

export async function cordonAndDrain(run: Run, name: string): Promise<void> {
  await setCordon(run, name, true);
  try {
    await drainNode(run, name);
  } catch (error) {
    await uncordonNode(run, name);
    throw error;
  }
}

async function drainNode(run: Run, name: string): Promise<void> {
  const nodePodsPath = withQuery("/api/v1/pods", { fieldSelector: `spec.nodeName=${name}` });
  if ((await run.kube.listing(nodePodsPath, isEvicted)).items.includes(true)) await awaitEndpointController(run, name);
  try {
    await run
      .controlPlane(name)
      .call("drain", { node: name, settings: run.spec.upgrade.drain, server: `https://${getApiEndpoint(run.spec)}` });
  } catch (error) {
    throw new HawserError(getErrorMessage(error), {
      fix: "The node is unchanged. Free the pods named above, or raise upgrade.drain.timeoutSeconds, then run again.",
    });
  }
}
