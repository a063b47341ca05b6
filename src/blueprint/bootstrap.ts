/** The input of bootstrap.sh, which starts the agent on a host. */

import type { Access } from "../artifacts/access.ts";
import type { Artifact } from "../artifacts/types.ts";

export interface AgentPackage {
  agent: Buffer;
  agentSum: string;
  script: string;
}

export interface BootstrapOptions {
  agentSum: string;
  /** The Node.js version to install if the host has no compatible one. */
  version: string;
  /** False if any installed release of the same major version is acceptable. */
  isExact: boolean;
  mode: "session" | "join";
}

/** No returned argument needs shell quoting. */
export function getBootstrapArguments({ agentSum, version, isExact, mode }: BootstrapOptions): string[] {
  const runtime = version.replace(/[^\w.+-]/g, "_");
  return [agentSum, runtime, isExact ? `${runtime}/` : runtime.replace(/\..*/, "."), mode];
}

/** Instructs bootstrap.sh to download the runtime itself. */
export function formatDownloadResponse({ url, checksumUrl, sha256 = "" }: Artifact, access: Access): string {
  const { ca = "", proxyUrl = "", noProxy } = access;
  const fields = ["download", url, checksumUrl, sha256, proxyUrl, noProxy.join(","), Buffer.byteLength(ca)];
  return `${fields.join("\n")}\n${ca}`;
}
