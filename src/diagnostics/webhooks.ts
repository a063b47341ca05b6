/** Finds admission webhooks that reject requests because they cannot be called. */
import type { V1EndpointSlice, V1Service, V1ValidatingWebhookConfiguration } from "@kubernetes/client-node";
import { PROBE_IMAGE } from "../artifacts/catalog.ts";
import { hasStatus, type Kube, withQuery } from "../kube/client.ts";
import { getObjectName } from "../kube/nodes.ts";
import { getErrorMessage } from "../util/errors.ts";
import { buildNamespace, buildPod } from "./pods/workload.ts";
import type { Evidence, WebhookFailure } from "./types.ts";

type Webhook = NonNullable<V1ValidatingWebhookConfiguration["webhooks"]>[number] & { configuration: string };

const DRY_RUN_NAME = "hawser-check-dry-run";

/** Parses the API server's error. Returns undefined for any other error, a webhook's own denial included. */
export function parseWebhookFailure(error: unknown): WebhookFailure | undefined {
  const [, name, reason] = /failed calling webhook "([^"]+)": (.*)/.exec(getErrorMessage(error)) ?? [];
  return name && reason ? { name, reason } : undefined;
}

/** Considers only webhooks with `failurePolicy: Fail`. */
export async function inspectWebhooks(
  kube: Kube,
): Promise<Pick<Evidence, "failedWebhooks" | "webhookReadError" | "skipped">> {
  try {
    return { failedWebhooks: await listFailedWebhooks(kube), skipped: [] };
  } catch (error) {
    const reason = getErrorMessage(error);
    return hasStatus(error, 403)
      ? { skipped: [{ probe: "admission webhooks", nodes: [], reason }] }
      : { webhookReadError: reason, skipped: [] };
  }
}

async function listFailedWebhooks(kube: Kube): Promise<WebhookFailure[]> {
  const webhooks = (await Promise.all(["mutating", "validating"].map((type) => listWebhooks(kube, type)))).flat();
  if (webhooks.length === 0) return [];
  const [rejections, endpointProblems] = await Promise.all([
    sendDryRuns(kube),
    Promise.all(webhooks.map((webhook) => findEndpointProblem(kube, webhook))),
  ]);
  return webhooks.flatMap(({ name, configuration }, index) => {
    const reason = endpointProblems[index] ?? rejections.find((rejection) => rejection.name === name)?.reason;
    return reason ? [{ name, configuration, reason }] : [];
  });
}

async function listWebhooks(kube: Kube, type: string): Promise<Webhook[]> {
  const resource = `${type}webhookconfiguration`;
  const items = await kube.list<V1ValidatingWebhookConfiguration>(`/apis/admissionregistration.k8s.io/v1/${resource}s`);
  return items.flatMap((item) =>
    (item.webhooks ?? [])
      .filter(({ failurePolicy, rules }) => failurePolicy === "Fail" && rules?.length)
      .map((webhook) => ({ ...webhook, configuration: `${resource}/${getObjectName(item)}` })),
  );
}

async function findEndpointProblem(kube: Kube, { clientConfig: { service } }: Webhook): Promise<string | undefined> {
  if (!service) return undefined;
  const { namespace, name } = service;
  const slicesPath = withQuery(`/apis/discovery.k8s.io/v1/namespaces/${namespace}/endpointslices`, {
    labelSelector: `kubernetes.io/service-name=${name}`,
  });
  const [object, slices] = await Promise.all([
    kube.get<V1Service>(`/api/v1/namespaces/${namespace}/services/${name}`),
    kube.list<V1EndpointSlice>(slicesPath),
  ]);
  if (!object) return `Service ${namespace}/${name} does not exist`;
  const isReady = slices.some(({ endpoints }) => endpoints?.some(({ conditions }) => conditions?.ready !== false));
  return isReady || object.spec?.externalName ? undefined : `Service ${namespace}/${name} has no ready endpoint`;
}

/** A dry run calls the webhooks and stores nothing. It also covers a webhook at a URL, or one with a bad certificate. */
async function sendDryRuns(kube: Kube): Promise<WebhookFailure[]> {
  const requests = {
    "/api/v1/namespaces": buildNamespace(DRY_RUN_NAME, "restricted"),
    "/api/v1/namespaces/default/configmaps": { metadata: { name: DRY_RUN_NAME } },
    "/api/v1/namespaces/default/pods": buildPod("client", 0, "", PROBE_IMAGE),
  };
  const failures = Object.entries(requests).map(([path, object]) =>
    kube.create(withQuery(path, { dryRun: "All" }), object).then(
      () => [],
      (error) => parseWebhookFailure(error) ?? [],
    ),
  );
  return (await Promise.all(failures)).flat();
}
