import { withTimeout } from "es-toolkit";
import pLimit from "p-limit";
import type { Host } from "../../agent/rpc/client.ts";
import type { PlanContext } from "../../plan/context.ts";
import { getErrorMessage } from "../../util/errors.ts";
import { waitFor } from "../../util/wait.ts";
import type { Run } from "../run.ts";

/** The API server's error text for a handshake with a kubelet that has no certificate yet. */
const NO_CERTIFICATE = "tls: internal error";
const PROBE_TIMEOUT_MS = 3000;

/** Until a kubelet has its serving certificate, logs and exec fail. `check` reports any other fault on that path. */
export async function awaitServingCertificates({ kube, spec, signal }: Run, { schedule }: PlanContext): Promise<void> {
  const fix = "See `kubectl get csr`, and `journalctl -u hawser-agent` on a control plane.";
  await pLimit(16).map([...schedule.direct, ...schedule.rolling], ({ node: { name } }) =>
    waitFor(`${name}'s serving certificate`, { timeoutSeconds: spec.upgrade.timeoutSeconds, signal, fix }, () =>
      kube
        .get(`/api/v1/nodes/${name}/proxy/healthz`)
        .catch((error) => (getErrorMessage(error).includes(NO_CERTIFICATE) ? Promise.reject(error) : undefined)),
    ),
  );
}

/** One attempt at the path of logs and exec, from the API server on `controlPlane`. Returns why it failed. */
export async function probeKubeletApi(controlPlane: Host, nodeName: string): Promise<string | undefined> {
  const request = { method: "GET", path: `/api/v1/nodes/${nodeName}/proxy/healthz` } as const;
  const failure = await withTimeout(() => controlPlane.call("sendKubeRequest", request), PROBE_TIMEOUT_MS).then(
    ({ status, body }) => (status === 200 ? undefined : `${status} ${Object(body).message ?? body}`),
    getErrorMessage,
  );
  // An adopted node gets its serving certificate after its gate.
  return failure?.includes(NO_CERTIFICATE) ? undefined : failure;
}
