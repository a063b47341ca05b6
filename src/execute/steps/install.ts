import pLimit from "p-limit";
import type { HostDiff } from "../../plan/diff/hosts.ts";
import type { ReachableNodeState } from "../../plan/schedule.ts";
import { getCacheName } from "../../protocol/rpc.ts";
import type { Run } from "../run.ts";

const MAX_CONCURRENT_TRANSFERS = 3;

/** The part of a `HostDiff` that one step applies. */
export type PartialHostDiff = Partial<HostDiff>;

/** Fetches the artifacts that are not cached. Affects no running process. */
export async function fetchArtifacts(run: Run, { node, state, diff }: ReachableNodeState): Promise<void> {
  const missing = diff.artifacts.filter((artifact) => !state.installed.cached.includes(getCacheName(artifact)));
  await pLimit(MAX_CONCURRENT_TRANSFERS).map(missing, (artifact) =>
    run.connections.artifactProvider.fetchArtifact(run.host(node.name), artifact, node.facts.link.networks),
  );
}

export async function fetchImages(run: Run, { node }: ReachableNodeState, images: string[] = []): Promise<void> {
  await pLimit(MAX_CONCURRENT_TRANSFERS).map(images, (image) =>
    run.connections.artifactProvider.fetchImage(run.host(node.name), image, node.facts.arch),
  );
}

/** Installs binaries, files and the kubelet's credential. Starts no unit. */
export async function installHostDiff(
  run: Run,
  { node, desired }: ReachableNodeState,
  partialDiff: PartialHostDiff,
): Promise<void> {
  const host = run.host(node.name);
  const { artifacts = [], write = [], remove = [], disable } = partialDiff;
  if (partialDiff.agent) await host.call("adoptAgent");
  if (partialDiff.runtime) await installRuntime(run, node.name, partialDiff.runtime);
  if (artifacts.length > 0) await host.call("installArtifacts", { artifacts });
  await host.call("apply", {
    write,
    remove,
    disable,
    planned: desired.files.map(({ path }) => path),
    modules: desired.modules,
    sysctls: desired.sysctls,
    userSysctls: desired.userSysctls,
    cleanupTargets: desired.cleanupTargets,
  });
  if (!partialDiff.kubeletCredential) return;
  const issuer = run.pkiHolders.has(node.name) ? host : run.controlPlane();
  await host.call("installCredential", { pem: await issuer.call("issueCredential", { node: node.name }) });
}

/** Only the bootstrap script installs a runtime, so this opens a separate session. */
async function installRuntime(run: Run, nodeName: string, runtime: string): Promise<void> {
  const session = await run.connections.login(run.host(nodeName).target, { runtime });
  await session.call("adoptAgent");
  await session.close();
}
