/**
 * The pipeline behind the `hawser` command.
 *
 * @example
 * const spec = await loadSpec("cluster.yaml");
 * await up(spec, { onEvent: (event) => console.error(event) });
 */

export { parseSpec, type Validation, validate } from "./blueprint/validate.ts";
export * from "./diagnostics/index.ts";
export type { Plan } from "./execute/describe-plan.ts";
export type { Flow, Peer } from "./firewall/flow.ts";
export {
  type ImportKind,
  type ImportNote,
  type ImportOptions,
  type ImportResult,
  importCluster,
} from "./importers/index.ts";
export { type BackupResult, backup } from "./operations/backup.ts";
export { check } from "./operations/check.ts";
export { checkKubeconfig, type KubeconfigCheckOptions } from "./operations/check-kubeconfig.ts";
export type { CheckOptions } from "./operations/check-options.ts";
export { type DownOptions, down } from "./operations/down.ts";
export { type ExecOptions, type ExecResult, exec, type NodeOutput } from "./operations/exec.ts";
export { applyFirewall, type FirewallOptions, type FirewallRules, firewallRules } from "./operations/firewall.ts";
export { type KubeconfigOptions, kubeconfig } from "./operations/kubeconfig.ts";
export { loadSpec } from "./operations/load-spec.ts";
export { type BundleOptions, makeBundle } from "./operations/make-bundle.ts";
export { type Rendering, render, renderExpanded } from "./operations/render.ts";
export { writeRendering } from "./operations/render-directory.ts";
export { type RestoreOptions, restore } from "./operations/restore.ts";
export { type NodeStatus, type Status, type StatusProblem, status } from "./operations/status.ts";
export {
  type SupportBundleOptions,
  type SupportBundleResult,
  supportBundle,
} from "./operations/support-bundle/index.ts";
export { plan, type UpOptions, up } from "./operations/up.ts";
export type { Answer } from "./operations/why/answer.ts";
export { type WhyOptions, type WhySource, why } from "./operations/why/index.ts";
export { type ClusterInput, InvalidSpecError, type NodeSpec, type Problem, type Spec } from "./spec/index.ts";
export type { Change, Impact } from "./util/change.ts";
export { type ErrorCode, type ErrorDetail, HawserError, UsageError } from "./util/errors.ts";
export type { RunEvent, RunOptions } from "./util/events.ts";
export type { KubeObject } from "./util/kube-object.ts";
