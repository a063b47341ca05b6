import { isDeepStrictEqual } from "node:util";
import type { V1CertificateSigningRequestSpec, V1Node } from "@kubernetes/client-node";
import { SERVING_SIGNER } from "../../../blueprint/components/serving-certificates.ts";
import { toNodeInfo } from "../../../blueprint/node-info.ts";
import type { ServingCertificatesConfig } from "../../../protocol/agent-config.ts";
import { isAddress, toCanonicalAddress } from "../../../util/address.ts";
import { getErrorMessage } from "../../../util/errors.ts";
import { type RequestedNames, readRequest } from "./request.ts";

const USER_PREFIX = "system:node:";
const NODE_GROUP = "system:nodes";
const USAGES = ["digital signature", "key encipherment", "server auth"];

export function getRequestingNode({ username, groups }: V1CertificateSigningRequestSpec): string | undefined {
  return groups?.includes(NODE_GROUP) && username?.startsWith(USER_PREFIX)
    ? username.slice(USER_PREFIX.length)
    : undefined;
}

/** Why `request` must not be approved; undefined if a declared node requests only its own names. */
export function findDenialReason(
  request: V1CertificateSigningRequestSpec,
  node: V1Node | undefined,
  { cloudAddresses }: ServingCertificatesConfig,
): string | undefined {
  const nodeInfo = node && toNodeInfo(node);
  if (!nodeInfo?.declared || nodeInfo.name !== getRequestingNode(request))
    return `the requester ${request.username} is not a node in cluster.yaml`;
  if (request.signerName !== SERVING_SIGNER || !request.usages?.every((usage) => USAGES.includes(usage))) {
    return `signerName ${request.signerName} with usages ${JSON.stringify(request.usages)} is not for serving only`;
  }
  let names: RequestedNames;
  try {
    names = readRequest(Buffer.from(request.request, "base64").toString());
  } catch (error) {
    return getErrorMessage(error);
  }
  if (!isDeepStrictEqual(names.subject, [`CN=${request.username}`, `O=${NODE_GROUP}`])) {
    return `the request's subject is not ${nodeInfo.name}`;
  }
  const reported = cloudAddresses ? (node?.status?.addresses ?? []).map(({ address }) => address) : [];
  const allowedNames = [nodeInfo.name, ...nodeInfo.addresses, ...reported];
  const allowedAddresses = allowedNames.filter(isAddress).map(toCanonicalAddress);
  const disallowedNames = [
    ...names.dnsNames.filter((name) => !allowedNames.includes(name)),
    ...names.addresses.filter(
      (address) => !isAddress(address) || !allowedAddresses.includes(toCanonicalAddress(address)),
    ),
  ];
  return disallowedNames.length > 0 ? `${nodeInfo.name} does not own ${JSON.stringify(disallowedNames)}` : undefined;
}
