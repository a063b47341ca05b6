import { randomUUID } from "node:crypto";
import { SYSTEM_NAMESPACE } from "../../blueprint/objects.ts";
import { withQuery } from "../../kube/client.ts";
import { computeSha256 } from "../../util/checksum.ts";
import { waitFor } from "../../util/wait.ts";
import type { Run } from "../run.ts";

const PROBE_LABEL = "hawser.io/asked";
const ENDPOINT_SLICES_PATH = `/apis/discovery.k8s.io/v1/namespaces/${SYSTEM_NAMESPACE}/endpointslices`;

/**
 * Waits until Services' endpoints are being reconciled. After the leading controller manager stops they are not, until
 * its lease expires and another starts its controllers. No health check shows that, so this creates a Service and waits
 * for its EndpointSlice.
 */
export async function awaitEndpointController({ kube, signal, spec }: Run, node: string): Promise<void> {
  // The name is deterministic, so that the next run deletes a Service left by a killed run.
  const labels = { [PROBE_LABEL]: randomUUID() };
  const metadata = { name: `hawser-drain-${computeSha256(node).slice(0, 8)}`, namespace: SYSTEM_NAMESPACE, labels };
  const service = { apiVersion: "v1", kind: "Service", metadata, spec: { clusterIP: "None", selector: labels } };
  const fix = "See the logs of kube-controller-manager, then run again.";
  const waitOptions = { timeoutSeconds: spec.upgrade.timeoutSeconds, signal, fix };
  try {
    await waitFor("the API", waitOptions, () => kube.apply(service));
    await waitFor("the controller manager", waitOptions, async () => {
      const slices = await kube.list(
        withQuery(ENDPOINT_SLICES_PATH, { labelSelector: `${PROBE_LABEL}=${labels[PROBE_LABEL]}` }),
      );
      if (slices.length === 0) throw new Error("kube-controller-manager does not update Services' endpoints");
    });
  } finally {
    await kube.delete(service);
  }
}
