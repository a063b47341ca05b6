import { generateKeyPairSync, type KeyObject, sign } from "node:crypto";
import type { Gateway } from "./gateway.ts";
import { serveFiles } from "./mirror.ts";

const PORT = 9443;

export interface OidcIssuer {
  url: string;
  /** An ID token for the client `kubernetes`. With `key`, it is signed by a key that the issuer does not publish. */
  issueToken(claims: object, key?: KeyObject): string;
}

export const generateSigningKey = () => generateKeyPairSync("rsa", { modulusLength: 2048 });

/** Serves an OpenID provider's discovery document and keys from the gateway. */
export async function startOidcIssuer(gateway: Gateway): Promise<OidcIssuer> {
  const url = `https://${gateway.lab.gateway.ipv4}:${PORT}`;
  const { publicKey, privateKey } = generateSigningKey();
  const discovery = { issuer: url, jwks_uri: `${url}/keys`, id_token_signing_alg_values_supported: ["RS256"] };
  const keys = [{ ...publicKey.export({ format: "jwk" }), kid: "1", alg: "RS256", use: "sig" }];
  await serveFiles(gateway, PORT, {
    "/.well-known/openid-configuration": { text: JSON.stringify(discovery) },
    "/keys": { text: JSON.stringify({ keys }) },
  });
  const encode = (part: object): string => Buffer.from(JSON.stringify(part)).toString("base64url");
  return {
    url,
    issueToken(claims, key = privateKey) {
      const payload = { iss: url, aud: "kubernetes", exp: Math.floor(Date.now() / 1000) + 3600, ...claims };
      const signed = `${encode({ alg: "RS256", kid: "1" })}.${encode(payload)}`;
      return `${signed}.${sign("sha256", Buffer.from(signed), key).toString("base64url")}`;
    },
  };
}
