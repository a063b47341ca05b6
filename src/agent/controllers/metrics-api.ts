/** While any APIService is unavailable, discovery is incomplete and Kubernetes finishes deleting no namespace. */
import type { V1APIService, V1EndpointSlice } from "@kubernetes/client-node";
import { hasStatus, withQuery } from "../../kube/client.ts";
import type { MetricsApiConfig } from "../../protocol/agent-config.ts";
import type { ControllerContext } from "./context.ts";

const API_SERVICES_PATH = "/apis/apiregistration.k8s.io/v1/apiservices";
/** Longer than a pod's start or move. */
const UNAVAILABLE_TIMEOUT_MS = 20_000;
/** Applies if the endpoint is ready and the API servers cannot reach it. Longer than the namespace controller's backoff. */
const RETRY_DELAY_MS = 120_000;

export type RegistrationState = "absent" | "foreign" | "available" | "unavailable";
export type RegistrationAction = "create" | "delete" | undefined;

/** Returns a function that takes each observation and its time, and returns the action that is due. */
export function createRegistrationPolicy(): (
  state: RegistrationState,
  hasReadyEndpoint: boolean,
  nowMs: number,
) => RegistrationAction {
  let previousState: RegistrationState | undefined;
  let deadlineMs = 0;
  return (state, hasReadyEndpoint, nowMs) => {
    if (state !== previousState) {
      const delayMs = state === "unavailable" ? UNAVAILABLE_TIMEOUT_MS : previousState ? RETRY_DELAY_MS : 0;
      deadlineMs = nowMs + delayMs;
    }
    previousState = state;
    if (state === "absent" && !hasReadyEndpoint) deadlineMs = 0;
    if (nowMs < deadlineMs) return undefined;
    if (state === "unavailable") return "delete";
    return state === "absent" && hasReadyEndpoint ? "create" : undefined;
  };
}

export function startMetricsApi({ apiService }: MetricsApiConfig, { kube, watch, reconcile }: ControllerContext): void {
  const { name } = apiService.metadata;
  const { service } = Object(apiService.spec);
  const registrations = watch(
    withQuery(API_SERVICES_PATH, { fieldSelector: `metadata.name=${name}` }),
    ({ metadata, spec, status }: V1APIService) => {
      const isAvailable = status?.conditions?.some(({ type, status }) => type === "Available" && status === "True");
      const ownState: RegistrationState = isAvailable ? "available" : "unavailable";
      const state = spec?.service?.name === service.name ? ownState : ("foreign" as const);
      return { state, resourceVersion: metadata?.resourceVersion };
    },
  );
  const slices = watch(
    withQuery(`/apis/discovery.k8s.io/v1/namespaces/${service.namespace}/endpointslices`, {
      labelSelector: `kubernetes.io/service-name=${service.name}`,
    }),
    ({ endpoints }: V1EndpointSlice) => Boolean(endpoints?.some(({ conditions }) => conditions?.ready)),
  );
  const selectAction = createRegistrationPolicy();
  reconcile("metrics API", [registrations, slices], async () => {
    if (!registrations.current || !slices.current) return;
    const [{ state, resourceVersion } = { state: "absent" as const }] = registrations.current.values();
    const action = selectAction(state, slices.current.values().some(Boolean), performance.now());
    const request =
      action === "create"
        ? kube.apply(apiService)
        : action &&
          kube.request({
            method: "DELETE",
            path: `${API_SERVICES_PATH}/${name}`,
            body: { preconditions: { resourceVersion } },
          });
    // Another control plane's agent may have acted first.
    await request?.catch((error) => (hasStatus(error, 404, 409) ? undefined : Promise.reject(error)));
  });
}
