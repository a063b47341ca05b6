/** `hosts.files`, `hosts.sysctls` and `hosts.modules`, added to what the components put on a host. */
import { union } from "es-toolkit";
import { CONTROL_PLANE, PATHS, UNITS } from "../protocol/paths.ts";
import type { HostFileSpec } from "../spec/fields/hosts.ts";
import { getHostSettings } from "../spec/node-settings.ts";
import { listSecretReferences } from "../spec/override-secrets.ts";
import { HawserError } from "../util/errors.ts";
import { toJson } from "../util/formats.ts";
import { buildKernelFiles } from "./components/system.ts";
import type { ClusterNode, Context, HostBlueprint, HostFile } from "./types.ts";

const RESTART_TARGETS = { containerd: UNITS.containerd, kubelet: UNITS.kubelet, "control-plane": CONTROL_PLANE };
const WORLD_READABLE = 0o004;

export function withHostSettings(context: Context, node: ClusterNode, host: HostBlueprint): HostBlueprint {
  const { files, sysctls, modules } = getHostSettings(context.spec, node);
  const managedPaths = [
    ...host.files.map(({ path }) => path),
    ...host.artifacts.flatMap(({ install }) => ("path" in install ? install.path : [])),
  ];
  // Validation rejects those that every cluster has. These depend on its components, or on the host.
  const [conflict] = [
    ...files.map(({ path }) => path).filter((path) => managedPaths.includes(path)),
    ...Object.keys(sysctls).filter((key) => key in host.sysctls),
  ];
  if (conflict) {
    throw new HawserError(`${node.name}: ${conflict} is managed by Hawser, so the cluster file cannot set it`, {
      fix: "Remove it from `hosts`, or from the node's `files` or `sysctls`.",
      code: "precondition-failed",
    });
  }
  checkNestedPaths(node, files, managedPaths);
  const userFiles = [
    ...files.map((file) => buildUserFile(context, node, file)),
    ...buildKernelFiles(modules, sysctls, "hawser-hosts").filter(({ content }) => content.trim() !== ""),
  ];
  return {
    ...host,
    modules: union(host.modules, modules),
    sysctls: { ...host.sysctls, ...sysctls },
    userSysctls: Object.keys(sysctls),
    files: [
      ...buildSecretValuesFiles(context, node),
      ...host.files,
      ...userFiles.map((file) => ({ ...file, userDefined: true })),
    ],
  };
}

/** A new host lacks these directories when it is observed, so the write would fail after the path has been recorded. */
function checkNestedPaths(node: ClusterNode, files: HostFileSpec[], managedPaths: string[]): void {
  const filePaths = [...files.map(({ path }) => path), ...managedPaths];
  const allPaths = [...filePaths, ...Object.values(PATHS), `${PATHS.manifests}/`, `${PATHS.cniConfig}/`];
  for (const { path } of files) {
    const isDirectory = allPaths.some((other) => other.startsWith(`${path}/`));
    const conflict = isDirectory ? path : filePaths.find((other) => path.startsWith(`${other}/`));
    if (!conflict) continue;
    throw new HawserError(`${node.name}: ${conflict} cannot be a file and also a directory`, {
      fix: `Change the path ${path} in \`files\`. It must include the file's name.`,
      code: "precondition-failed",
    });
  }
}

function buildUserFile({ facts }: Context, node: ClusterNode, file: HostFileSpec): HostFile {
  const content = facts.readFile(file.source);
  const hasPrivateKey = content.includes("PRIVATE KEY-----");
  const mode = Number.parseInt(file.mode ?? (hasPrivateKey ? "0600" : "0644"), 8);
  const restarts = file.restarts.filter((name) => node.controlPlane || name !== "control-plane");
  return {
    path: file.path,
    content,
    mode,
    secret: !(mode & WORLD_READABLE) || hasPrivateKey,
    restarts: restarts.map((name) => RESTART_TARGETS[name]),
    early: true,
  };
}

/** A support bundle has the files that these values are merged into, and its operator may not have the secrets. */
function buildSecretValuesFiles({ spec, facts }: Context, node: ClusterNode): HostFile[] {
  const { kubeadm, ...nodeSections } = spec.overrides;
  const references = listSecretReferences([nodeSections, node.overrides, node.controlPlane && kubeadm]);
  if (references.length === 0) return [];
  const content = toJson(references.map(({ reference }) => facts.secret(reference)));
  return [{ path: PATHS.secretValues, content, secret: true, early: true, userDefined: true }];
}
