import { posix } from "node:path";
import { fileURLToPath } from "node:url";
import { type Artifact, openBundle } from "../../../src/artifacts/index.ts";
import type { FileServerConfig } from "./file-server.ts";
import { type Gateway, startGatewayServer } from "./gateway.ts";

const PORT = 8443;
const SERVER = fileURLToPath(new URL("file-server.ts", import.meta.url));

/** The value of `artifacts.mirrors`, for `host`: the gateway's address or `BEHIND_PROXY`. */
export function buildMirrorSettings(host: string, port = PORT): Record<"kubernetes" | "github" | "node", string> {
  const base = `https://${host}:${port}`;
  return { kubernetes: `${base}/kubernetes`, github: `${base}/github`, node: `${base}/node` };
}

/**
 * Serves the lab bundle's file of each artifact's name at that artifact's URL, with its checksum file. So a URL may
 * name another version than the file has. The artifacts named in `corrupt` do not match their checksums.
 */
export async function serveReleases(
  gateway: Gateway,
  artifacts: readonly Artifact[],
  { port = PORT, corrupt = [] }: { port?: number; corrupt?: string[] } = {},
): Promise<void> {
  const bundle = await openBundle(gateway.lab.bundle);
  const routes: FileServerConfig["routes"] = {};
  const sums: Record<string, string> = {};
  for (const { name, url, checksumUrl } of artifacts) {
    const blob = bundle.files.find((file) => file.name === name);
    if (!blob) throw new Error(`the lab's bundle has no ${name}`);
    const [path, sumPath] = [new URL(url).pathname, new URL(checksumUrl).pathname];
    routes[path] = { blob: corrupt.includes(name) ? { ...blob, size: blob.size - 1 } : blob };
    // Kubernetes publishes only the digest, and the others `sha256sum` lines.
    const line = name.startsWith("kube") ? blob.sha256 : `${blob.sha256}  ${posix.basename(path)}\n`;
    sums[sumPath] = (sums[sumPath] ?? "") + line;
  }
  for (const [path, text] of Object.entries(sums)) routes[path] = { text };
  await serveFiles(gateway, port, routes);
}

export function serveFiles(gateway: Gateway, port: number, routes: FileServerConfig["routes"]): Promise<void> {
  const config: FileServerConfig = { port, tls: gateway.tls, bundle: gateway.lab.bundle, routes };
  return startGatewayServer(gateway, port, [process.execPath, SERVER], JSON.stringify(config));
}
