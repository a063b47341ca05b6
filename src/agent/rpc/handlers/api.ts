import { Agent, type RequestOptions } from "node:https";
import { createSecureContext } from "node:tls";
import type { V1Node } from "@kubernetes/client-node";
import pLimit from "p-limit";
import { getObjectKey } from "../../../blueprint/objects.ts";
import { REVISION_LABEL, type ReleaseRef } from "../../../blueprint/release.ts";
import {
  hasStatus,
  Kube,
  type KubeRequest,
  type KubeResponse,
  type Transport,
  withQuery,
} from "../../../kube/client.ts";
import { createHttpsTransport, type Endpoint } from "../../../kube/https.ts";
import { trimNode } from "../../../kube/nodes.ts";
import { type RawRequest, type RawResponse, RelayTarget } from "../../../kube/relay.ts";
import { PATHS } from "../../../protocol/paths.ts";
import { PORTS } from "../../../spec/ports.ts";
import type { Applied } from "../../../state/applied.ts";
import { getErrorMessage, HawserError } from "../../../util/errors.ts";
import type { KubeObject, ObjectRef } from "../../../util/kube-object.ts";
import { signal } from "../../command.ts";
import { readText } from "../../files.ts";
import { type Credentials, parseCredentials } from "../../kubeconfig.ts";
import { readState } from "../../record.ts";

export const ADMIN_KUBECONFIG = `${PATHS.kubernetes}/admin.conf`;

/** Only the first of these works before RBAC is set up. Some operators remove it afterwards. */
export function readAdminKubeconfig(): string {
  const text = readText(`${PATHS.kubernetes}/super-admin.conf`) ?? readText(ADMIN_KUBECONFIG);
  if (!text) throw new HawserError(`the host runs no API server: ${ADMIN_KUBECONFIG} is missing or empty`);
  return text;
}

let cached: { text: string; options: RequestOptions } | undefined;

/** Creating a TLS context costs more than a request, and polling sends many requests. */
function getAdminOptions(): RequestOptions {
  const text = readAdminKubeconfig();
  if (cached?.text !== text) {
    const secureContext = createSecureContext(parseCredentials(text));
    cached = { text, options: { agent: new Agent({ keepAlive: true, secureContext }), servername: "kubernetes" } };
  }
  return cached.options;
}

/** This host's own API server. */
export const localEndpoint: Endpoint = {
  server: `https://127.0.0.1:${PORTS.api}`,
  options: getAdminOptions,
};
export const localApi: Transport = createHttpsTransport(localEndpoint, signal);

export function sendKubeRequest(request: KubeRequest): Promise<KubeResponse> {
  return localApi(request);
}

const relayTarget = new RelayTarget(localEndpoint, signal);

export const relayKubeRequest = (request: RawRequest): Promise<RawResponse> => relayTarget.send(request);
export const readKubeWatch = (watchId: number): Promise<string | undefined> => relayTarget.readWatch(watchId);
export const closeKubeWatch = (watchId: number): void => relayTarget.closeWatch(watchId);

export interface ClusterState {
  nodes: V1Node[];
  /** Those of the recorded objects that exist, by key. */
  objects: Record<string, KubeObject>;
  /** By key, why others cannot be read: the webhook or API server that serves their kind may be down. */
  unreadable: Record<string, string>;
  /** The Helm releases that Hawser installed, once for each revision that is not superseded. */
  helmReleases?: ReleaseRef[];
}

/** Reads here, next to the API server, what would take the operator a round trip for each object. */
export async function observeCluster(): Promise<ClusterState> {
  const kube = new Kube(localApi);
  const limit = pLimit(4);
  const refs = readState<Applied>(PATHS.applied)?.objects ?? [];
  const unreadable: ClusterState["unreadable"] = {};
  const readObject = async (ref: ObjectRef): Promise<[string, KubeObject][]> => {
    const object = await limit(() => kube.read(ref)).catch((error) => {
      if (!hasStatus(error, 500, 503)) throw error;
      unreadable[getObjectKey(ref)] = getErrorMessage(error);
    });
    return object ? [[getObjectKey(ref), object]] : [];
  };
  const { items: nodes } = await kube.listing("/api/v1/nodes", trimNode);
  const helmReleases = await listHelmReleases(kube).catch((error) => {
    // One Secret that cannot be decrypted fails the list.
    if (!hasStatus(error, 500)) throw error;
    unreadable["The Helm release of any removed add-on"] = getErrorMessage(error);
    return [];
  });
  const objects = Object.fromEntries((await Promise.all(refs.map(readObject))).flat());
  return { nodes, objects, unreadable, helmReleases };
}

async function listHelmReleases(kube: Kube): Promise<ReleaseRef[]> {
  const path = withQuery("/api/v1/secrets", { labelSelector: `owner=helm,status!=superseded,${REVISION_LABEL}` });
  const toRef = ({ metadata: { labels, namespace = "" } }: KubeObject) => ({ name: labels?.name ?? "", namespace });
  return (await kube.listing(path, toRef)).items;
}

/** The credentials of the administrator whom RBAC can revoke. */
export function readAdminCredentials(): Credentials {
  return parseCredentials(readText(ADMIN_KUBECONFIG) ?? readAdminKubeconfig());
}
