import { createPrivateKey, sign, X509Certificate } from "node:crypto";
import { createReadStream } from "node:fs";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { execa } from "execa";
import { extract } from "tar";
import { Agent, request } from "undici";
import type { Login } from "../../../src/artifacts/access.ts";
import { buildBasicAuthorization } from "../../../src/artifacts/http.ts";
import { parseImageReference } from "../../../src/artifacts/image-reference.ts";
import { openBundle, readBlob } from "../../../src/artifacts/index.ts";
import { createTextBlob, type Descriptor, OCI_INDEX, toDescriptor } from "../../../src/artifacts/oci-archive.ts";
import { type Gateway, startGatewayServer } from "./gateway.ts";
import { serveFiles } from "./mirror.ts";

export const REGISTRY_LOGIN = { username: "lab", password: "registry secret:1" };
const AUTHORIZATION = buildBasicAuthorization(REGISTRY_LOGIN.username, REGISTRY_LOGIN.password);
const PORTS = { basic: 5000, token: 5001, tokenService: 5002 };

/** The value of `artifacts.registry`, for `host`: the gateway's address or `BEHIND_PROXY`. */
export function getRegistryHost({ directory }: Gateway, host: string) {
  const password = { file: join(directory, "registry.password") };
  return { host: `${host}:${PORTS.basic}`, username: REGISTRY_LOGIN.username, password };
}

/** Starts Debian's docker-registry, with TLS and a password. */
export async function startRegistry(gateway: Gateway): Promise<void> {
  await writeFile(getRegistryHost(gateway, "").password.file, `${REGISTRY_LOGIN.password}\n`);
  await startRegistryWithLogin(gateway, PORTS.basic, REGISTRY_LOGIN);
}

/** Starts a registry over the gateway's images that accepts only `login`. */
export async function startRegistryWithLogin(gateway: Gateway, port: number, login: Login): Promise<void> {
  const path = join(gateway.directory, `htpasswd-${port}`);
  await execa("htpasswd", ["-ciB", "-C", "4", path, login.username], { input: login.password });
  await runRegistry(gateway, port, { htpasswd: { realm: "lab", path } });
}

/** Starts a second registry over the same images, which requires a bearer token as public ones do. Returns its host. */
export async function startTokenRegistry(gateway: Gateway, repositories: string[]): Promise<string> {
  const encode = (part: object): string => Buffer.from(JSON.stringify(part)).toString("base64url");
  const header = { typ: "JWT", alg: "ES256", x5c: [new X509Certificate(gateway.tls.cert).raw.toString("base64")] };
  const access = repositories.map((name) => ({ type: "repository", name, actions: ["pull"] }));
  const signed = `${encode(header)}.${encode({ iss: "lab", aud: "lab", exp: Math.floor(Date.now() / 1000) + 3600, access })}`;
  const signature = sign("sha256", Buffer.from(signed), {
    key: createPrivateKey(gateway.tls.key),
    dsaEncoding: "ieee-p1363",
  });
  const text = JSON.stringify({ token: `${signed}.${signature.toString("base64url")}` });

  const { ipv4 } = gateway.lab.gateway;
  const realm = `https://${ipv4}:${PORTS.tokenService}/token`;
  await Promise.all([
    serveFiles(gateway, PORTS.tokenService, { "/token": { text, ...AUTHORIZATION } }),
    runRegistry(gateway, PORTS.token, {
      token: { realm, service: "lab", issuer: "lab", rootcertbundle: gateway.caFile },
    }),
  ]);
  return `${ipv4}:${PORTS.token}`;
}

async function runRegistry(gateway: Gateway, port: number, auth: object): Promise<void> {
  const path = join(gateway.directory, `registry-${port}.json`);
  const config = {
    version: "0.1",
    log: { level: "error", accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: join(gateway.directory, "images") } },
    http: { addr: `:${port}`, tls: { certificate: gateway.certFile, key: gateway.keyFile } },
    auth,
  };
  await writeFile(path, JSON.stringify(config));
  await startGatewayServer(gateway, port, ["docker-registry", "serve", path]);
}

/** Where `pushImage` puts an image: under its own path, at the registry `host`. */
export function toRegistryReference(reference: string, host: string): string {
  return reference.replace(/^[^/]+/, host);
}

/** Pushes an image of the lab's bundle under its own path, behind a multi-architecture index. Returns the index's digest. */
export async function pushImage(gateway: Gateway, reference: string): Promise<string> {
  const bundle = await openBundle(gateway.lab.bundle);
  const image = bundle.images.find((candidate) => candidate.reference === reference);
  if (!image) throw new Error(`the lab's bundle has no ${reference}`);
  const cwd = await mkdtemp(join(gateway.directory, "push-"));
  await extract({ input: readBlob(bundle, image), cwd });
  const getBlobPath = ({ digest }: Descriptor): string => join(cwd, "blobs", digest.replace(":", "/"));
  const root: Descriptor = JSON.parse(await readFile(join(cwd, "index.json"), "utf8")).manifests[0];
  const manifest = await readFile(getBlobPath(root), "utf8");

  const { repository, tag } = parseImageReference(reference);
  const base = `https://${getRegistryHost(gateway, gateway.lab.gateway.ipv4).host}/v2/${repository}`;
  const dispatcher = new Agent({ connect: { ca: gateway.tls.ca } });
  const send = async (
    method: "POST" | "PUT",
    url: string,
    body?: string | Readable,
    type?: string,
  ): Promise<string> => {
    const response = await request(url, {
      method,
      body,
      dispatcher,
      headers: { ...AUTHORIZATION, "content-type": type },
    });
    const responseBody = await response.body.text();
    if (response.statusCode >= 300) throw new Error(`${method} ${url}: ${response.statusCode} ${responseBody}`);
    return String(response.headers.location);
  };
  const { config, layers }: { config: Descriptor; layers: Descriptor[] } = JSON.parse(manifest);
  for (const blob of [config, ...layers]) {
    const upload = await send("POST", `${base}/blobs/uploads/`);
    await send(
      "PUT",
      `${upload}&digest=${blob.digest}`,
      createReadStream(getBlobPath(blob), { highWaterMark: 1 << 20 }),
    );
  }
  await send("PUT", `${base}/manifests/${root.digest}`, manifest, root.mediaType);

  // A client that takes the first entry, or the whole index, shows itself on the first of these.
  const foreign = JSON.stringify({ ...JSON.parse(manifest), layers: [] });
  const other = toDescriptor(createTextBlob(root.mediaType, foreign));
  await send("PUT", `${base}/manifests/${other.digest}`, foreign, root.mediaType);
  const manifests = [
    { ...other, platform: { os: "linux", architecture: "s390x" } },
    { ...toDescriptor(root), platform: { os: "linux", architecture: image.arch } },
  ];
  const index = JSON.stringify({ schemaVersion: 2, mediaType: OCI_INDEX, manifests });
  await send("PUT", `${base}/manifests/${tag}`, index, OCI_INDEX);
  await Promise.all([dispatcher.close(), rm(cwd, { recursive: true })]);
  return createTextBlob(OCI_INDEX, index).digest;
}
