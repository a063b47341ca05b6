import { readFileSync } from "node:fs";
import { createHttpsTransport } from "../../../kube/https.ts";
import { PATHS } from "../../../protocol/paths.ts";
import { waitFor } from "../../../util/wait.ts";
import { signal } from "../../command.ts";

const TIMEOUT_SECONDS = 10;
/** A balancer may send each connection to another server. */
const CONNECTION_COUNT = 6;

/** Throws unless `endpoint` leads to this cluster's API servers. Any HTTP status is accepted. */
export async function checkEndpoint({
  endpoint,
  verifiesName,
}: {
  endpoint: string;
  verifiesName: boolean;
}): Promise<void> {
  const tls = {
    ca: readFileSync(PATHS.ca),
    agent: false,
    ...(!verifiesName && { checkServerIdentity: () => undefined }),
  };
  const request = createHttpsTransport(
    { server: `https://${endpoint}`, options: () => tls, handshakeMs: 3000 },
    signal,
  );
  const fix =
    "No client uses it yet. Make it forward TCP to port 6443 of the control planes, or set kubernetes.endpoint back.";
  await waitFor(`the API at ${endpoint}`, { timeoutSeconds: TIMEOUT_SECONDS, signal, fix }, async () => {
    for (let count = 0; count < CONNECTION_COUNT; count++) await request({ method: "GET", path: "/livez" });
  });
}
