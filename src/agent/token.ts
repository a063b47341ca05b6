import { SYSTEM_NAMESPACE } from "../blueprint/objects.ts";
import type { Kube } from "../kube/client.ts";
import { PATHS } from "../protocol/paths.ts";
import { readText } from "./files.ts";

const YEAR_SECONDS = 365 * 24 * 3600;

export interface TokenClaims {
  account: string;
  issuer: string;
  nodeUid: string;
  /** In milliseconds since the Unix epoch. */
  issued: number;
  expires: number;
}

export function readTokenClaims(): TokenClaims | undefined {
  try {
    const claims = JSON.parse(Buffer.from(readText(PATHS.token)?.split(".")[1] ?? "", "base64url").toString());
    const { serviceaccount, node } = claims["kubernetes.io"];
    return {
      account: serviceaccount.name,
      issuer: claims.iss,
      nodeUid: node.uid,
      issued: claims.iat * 1000,
      expires: claims.exp * 1000,
    };
  } catch {
    return undefined;
  }
}

/** A token that the API server honours only for as long as this Node object exists. */
export async function requestToken(kube: Kube, account: string, node: string): Promise<string> {
  const spec = { expirationSeconds: YEAR_SECONDS, boundObjectRef: { apiVersion: "v1", kind: "Node", name: node } };
  const path = `/api/v1/namespaces/${SYSTEM_NAMESPACE}/serviceaccounts/${account}/token`;
  return (await kube.create<{ status: { token: string } }>(path, { spec })).status.token;
}
