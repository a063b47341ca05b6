import type { V1CertificateSigningRequest, V1CertificateSigningRequestSpec, V1Node } from "@kubernetes/client-node";
import pLimit from "p-limit";
import { SERVING_SIGNER } from "../../../blueprint/components/serving-certificates.ts";
import { type Kube, withQuery } from "../../../kube/client.ts";
import type { ServingCertificatesConfig } from "../../../protocol/agent-config.ts";
import type { ControllerContext } from "../context.ts";
import { findDenialReason, getRequestingNode } from "./review.ts";

const REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

interface PendingRequest {
  name?: string;
  resourceVersion?: string;
  spec: V1CertificateSigningRequestSpec;
}

function toPendingRequest({ metadata, spec, status }: V1CertificateSigningRequest): PendingRequest | undefined {
  return status?.conditions?.length
    ? undefined
    : { name: metadata?.name, resourceVersion: metadata?.resourceVersion, spec };
}

/** A request that fails review stays pending: its node may yet be listed, or an operator may approve it. */
export function startServingCertificates(config: ServingCertificatesConfig, context: ControllerContext): void {
  const { kube, nodes, watch, reconcile } = context;
  const requests = watch(withQuery(REQUESTS, { fieldSelector: `spec.signerName=${SERVING_SIGNER}` }), toPendingRequest);
  const logged = new WeakSet<PendingRequest>();

  const reviewRequest = async (request: PendingRequest): Promise<void> => {
    // Read from the API, since the informer cache may still include a node that has just been removed.
    const name = getRequestingNode(request.spec);
    const node = name ? await kube.get<V1Node>(`/api/v1/nodes/${encodeURIComponent(name)}`) : undefined;
    const denialReason = findDenialReason(request.spec, node, config);
    if (!denialReason) return approveRequest(kube, request);
    if (!logged.has(request)) console.error(`not approving ${request.name}: ${denialReason}`);
    logged.add(request);
  };
  reconcile("serving certificates", [requests, nodes], async () => {
    const pending = [...(requests.current?.values() ?? [])].filter((request) => request !== undefined);
    await pLimit(8).map(pending, reviewRequest);
  });
}

async function approveRequest(kube: Kube, { name = "", resourceVersion }: PendingRequest): Promise<void> {
  const message = "A node in cluster.yaml asked for its own name and addresses.";
  const conditions = [{ type: "Approved", status: "True", reason: "HawserApproved", message }];
  // `resourceVersion` binds the approval to the reviewed request. Another control plane may have approved it first.
  await kube.patchUnlessChanged(`${REQUESTS}/${encodeURIComponent(name)}/approval`, resourceVersion, {
    status: { conditions },
  });
}
