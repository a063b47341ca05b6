import { parseDocument } from "yaml";
import { readText, writeText } from "../agent/files.ts";
import { withRun } from "../execute/run.ts";
import type { Spec } from "../spec/index.ts";
import { PORTS } from "../spec/ports.ts";
import { isAddress, joinHostPort } from "../util/address.ts";
import { UsageError } from "../util/errors.ts";
import type { RunOptions } from "../util/events.ts";
import { toYaml } from "../util/formats.ts";
import { observeExistingCluster } from "./api.ts";

export interface KubeconfigOptions extends RunOptions {
  /** The URL at which this machine reaches the API, such as the local end of an SSH tunnel. */
  server?: string;
}

/** An administrator's kubeconfig, as YAML. */
export function kubeconfig(spec: Spec, options: KubeconfigOptions = {}): Promise<string> {
  return withRun(spec, options, async (run) => {
    const { states, applied } = await observeExistingCluster(run);
    const host = run.controlPlane();
    const { ca, cert, key } = await host.call("readAdminCredentials");
    const { address, ssh } = host.target;
    // A name without a dot may be an alias that only ssh knows.
    const directAddress =
      isAddress(address) || address.includes(".") ? address : states.get(host.name)?.record?.node?.addresses[0];
    // The file's virtualIp may not be applied yet.
    const virtualIp = applied?.spec.kubernetes.virtualIp;
    const sharedEndpoint = virtualIp ? joinHostPort(virtualIp, PORTS.api) : spec.kubernetes.endpoint;
    const endpoint = sharedEndpoint ?? joinHostPort(directAddress ?? address, PORTS.api);
    if (!sharedEndpoint && !options.server) {
      run.note(
        `This kubeconfig names one host, ${host.name}, and fails while that is down. kubernetes.virtualIp or kubernetes.endpoint gives the control planes one address.`,
      );
    }
    if (ssh.bastion && !options.server) {
      run.note(
        `This kubeconfig names ${endpoint}, behind the bastion. For a tunnel to it, add --server https://127.0.0.1:PORT.`,
      );
    }
    const toBase64 = (text: string): string => Buffer.from(text).toString("base64");
    // Every API server's certificate has this name, whichever address leads to it.
    const serverNameOverride = options.server || !sharedEndpoint ? { "tls-server-name": "kubernetes" } : {};
    const user = `${spec.name}-admin`;
    return toYaml({
      apiVersion: "v1",
      kind: "Config",
      clusters: [
        {
          name: spec.name,
          cluster: {
            server: options.server ?? `https://${endpoint}`,
            ...serverNameOverride,
            "certificate-authority-data": toBase64(ca),
          },
        },
      ],
      users: [{ name: user, user: { "client-certificate-data": toBase64(cert), "client-key-data": toBase64(key) } }],
      contexts: [{ name: spec.name, context: { cluster: spec.name, user } }],
      "current-context": spec.name,
    });
  });
}

/** Replaces only a kubeconfig that is for this cluster alone, since another may hold credentials found nowhere else. */
export function writeKubeconfig(path: string, spec: Spec, text: string): void {
  const existing = readText(path);
  const clusters: unknown = existing && parseDocument(existing).toJS()?.clusters;
  if (existing && !(Array.isArray(clusters) && clusters.every((cluster) => cluster?.name === spec.name))) {
    throw new UsageError(`${path} exists, and holds more than the cluster ${spec.name}.`, {
      fix: "Name another file.",
    });
  }
  writeText(path, text, 0o600);
}
