/** The RPC operations of a host. Each takes and returns JSON, and is idempotent. */

export { captureCommand } from "../../capture.ts";
export { attempt } from "../../probe/attempt.ts";
export { sendDatagrams } from "../../probe/datagrams.ts";
export { inspectFloatingAddresses } from "../../probe/health/floating-addresses.ts";
export { inspectHealth } from "../../probe/health/index.ts";
export { clock, inspect, links } from "../../probe/inspect.ts";
export { resolveNeighbors } from "../../probe/neighbors.ts";
export { inspectPodNetwork } from "../../probe/pod-network.ts";
export { execInPod, proxyToPod, removeAtSessionEnd } from "../../probe/pods.ts";
export { lookUpNames } from "../../probe/resolvers.ts";
export { endTrace, startTrace } from "../../probe/trace/index.ts";
export { endWatch, watchPorts } from "../../probe/watch.ts";
export {
  closeKubeWatch,
  observeCluster,
  readAdminCredentials,
  readKubeWatch,
  relayKubeRequest,
  sendKubeRequest,
} from "./api.ts";
export { adoptAgent, apply, markInterrupted, startUnits } from "./apply.ts";
export { download, finishUpload, installArtifacts, upload } from "./artifacts.ts";
export { discardCheckpoint, restoreCheckpoint, saveCheckpoint } from "./checkpoint.ts";
export { generateControlPlane, publishKubeconfig } from "./control-plane.ts";
export { drain } from "./drain.ts";
export { checkEndpoint } from "./endpoint.ts";
export { addEtcdLearner, checkQuorumWithout, listEtcdMembers, promoteEtcdMember, removeEtcdMember } from "./etcd.ts";
export { sealEtcd } from "./etcd-identity.ts";
export {
  applyPendingFirewall,
  awaitDeparture,
  confirmFirewall,
  removeFirewall,
  rollBackFirewall,
  updateAllowlist,
  withdrawFirewall,
} from "./firewall.ts";
export { releaseAddresses } from "./floating-addresses.ts";
export { attemptFromPod, awaitLocalHealth, findFault, listSyncedControllers } from "./health.ts";
export {
  createPki,
  enroll,
  installCredential,
  installToken,
  issueCredential,
  readPki,
  recordApplied,
} from "./identity.ts";
export { importImage, pullImage } from "./images.ts";
export { runKubeadmPreflight, uploadKubeadmConfig } from "./kubeadm.ts";
export { lock } from "./lock.ts";
export { observe, readFiles } from "./observe.ts";
export { installPackages } from "./packages.ts";
export { replaceComponents } from "./replace.ts";
export { reset } from "./reset.ts";
export {
  decideRestore,
  endRestore,
  stageRestore,
  stopEtcdForRestore,
  stopForRestore,
  swapEtcdData,
} from "./restore.ts";
export { readChunk, takeSnapshot, takeTemporarySnapshot } from "./snapshot.ts";
export {
  awaitComponents,
  installManifests,
  listChangedComponents,
  stopComponents,
} from "./static-pods.ts";
export { collectSupportFiles } from "./support.ts";
export { deleteTable } from "./tables.ts";

export function heartbeat(): void {}
