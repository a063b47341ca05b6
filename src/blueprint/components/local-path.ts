import type { V1DeploymentSpec, V1Pod } from "@kubernetes/client-node";
import { getPinnedImage } from "../../artifacts/catalog.ts";
import type { Spec } from "../../spec/index.ts";
import { DNS_TOLERATIONS } from "../../spec/labels.ts";
import { joinLines, toJson, toYaml } from "../../util/formats.ts";
import type { KubeObject } from "../../util/kube-object.ts";
import {
  buildConfigMap,
  buildReadRule,
  buildRestartAnnotations,
  buildRestrictedContext,
  buildRoleAndBinding,
  buildServiceAccount,
  LINUX,
  QUICK_FAILOVER,
  toAccountSubject,
} from "../objects.ts";
import { buildPrivilegedNamespace } from "../plugins/parts.ts";
import { findDefiningAddon, isClusterUnknown, listLiveObjects } from "../shared-objects.ts";
import type { Component, Context } from "../types.ts";

const NAME = "local-path-provisioner";
/** Not kube-system, since the provisioner may create pods there. Its helper pods mount a host path. */
const NAMESPACE = "local-path-storage";
const CONFIG_MAP = "local-path-config";
const CLASS_NAME = "local-path";
const LABELS = { app: NAME };
const HEALTH_PORT = 8080;
const STORAGE_CLASS = { apiVersion: "storage.k8s.io/v1", kind: "StorageClass" };
const DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class";
const LEGACY_DEFAULT_CLASS = "storageclass.beta.kubernetes.io/is-default-class";

function isOtherDefaultClass({ kind, metadata: { name, annotations } }: KubeObject): boolean {
  const isDefault = [DEFAULT_CLASS, LEGACY_DEFAULT_CLASS].some((key) => annotations?.[key] === "true");
  return kind === STORAGE_CLASS.kind && name !== CLASS_NAME && isDefault;
}

function describeOtherDefaultClass(context: Context): string | undefined {
  const addon = findDefiningAddon(context, isOtherDefaultClass);
  const live = listLiveObjects(context, STORAGE_CLASS.kind).find(isOtherDefaultClass);
  return live?.metadata.name ?? (addon && `a class of the add-on ${addon}`);
}

/** Volumes and claims are not among its objects, and its directory is no cleanup target, so Hawser deletes no data. */
export const localPath: Component = {
  queries: ({ storage }) =>
    storage.localPath.enabled ? [{ ...STORAGE_CLASS, collectionPath: "/apis/storage.k8s.io/v1/storageclasses" }] : [],

  notes(context) {
    const otherClass = context.spec.storage.localPath.enabled && describeOtherDefaultClass(context);
    return otherClass ? [`${CLASS_NAME} is not the default StorageClass, because ${otherClass} is.`] : [];
  },

  // A helper pod runs on the node of each volume, so every node needs its image.
  host: ({ spec }) =>
    spec.storage.localPath.enabled
      ? { images: [getPinnedImage(spec, "localPath"), getPinnedImage(spec, "probe")] }
      : {},

  objects(context) {
    const { spec } = context;
    if (!spec.storage.localPath.enabled || isClusterUnknown(context)) return [];
    const data = buildConfiguration(spec);
    const metadata = { name: NAME, namespace: NAMESPACE, labels: LABELS };
    return [
      buildPrivilegedNamespace(NAMESPACE),
      ...buildRbacObjects(),
      buildConfigMap(CONFIG_MAP, data, NAMESPACE),
      { apiVersion: "apps/v1", kind: "Deployment", metadata, spec: buildDeploymentSpec(spec, data) },
      buildStorageClass(!describeOtherDefaultClass(context)),
    ];
  },
};

function buildStorageClass(isDefault: boolean): KubeObject {
  // Unlike a hostPath volume, a local one gets a pod's fsGroup and SELinux label.
  const annotations = { [DEFAULT_CLASS]: String(isDefault), defaultVolumeType: "local" };
  return {
    ...STORAGE_CLASS,
    metadata: { name: CLASS_NAME, annotations },
    provisioner: "rancher.io/local-path",
    volumeBindingMode: "WaitForFirstConsumer",
    reclaimPolicy: "Delete",
  };
}

function buildRbacObjects(): KubeObject[] {
  const subjects = [toAccountSubject(NAME, NAMESPACE)];
  const clusterRules = [
    buildReadRule("", "nodes", "persistentvolumeclaims", "persistentvolumes"),
    buildReadRule("storage.k8s.io", "storageclasses"),
    { apiGroups: [""], resources: ["persistentvolumes"], verbs: ["create", "patch", "update", "delete"] },
    { apiGroups: [""], resources: ["events"], verbs: ["create", "patch"] },
  ];
  const namespaceRules = [
    buildReadRule("", "configmaps", "pods", "pods/log"),
    { apiGroups: [""], resources: ["pods"], verbs: ["create", "delete"] },
  ];
  return [
    buildServiceAccount(NAME, NAMESPACE),
    ...buildRoleAndBinding("hawser:local-path", clusterRules, subjects),
    ...buildRoleAndBinding("hawser:local-path", namespaceRules, subjects, NAMESPACE),
  ];
}

function buildHelperPod(spec: Spec): V1Pod {
  const securityContext = {
    allowPrivilegeEscalation: false,
    readOnlyRootFilesystem: true,
    seccompProfile: { type: "RuntimeDefault" },
    // Under SELinux, an ordinary container may not write to the host's directory.
    seLinuxOptions: { type: "spc_t" },
  };
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "helper-pod" },
    spec: {
      priorityClassName: "system-node-critical",
      automountServiceAccountToken: false,
      tolerations: [{ operator: "Exists" }],
      containers: [
        { name: "helper", image: getPinnedImage(spec, "probe"), imagePullPolicy: "IfNotPresent", securityContext },
      ],
    },
  };
}

function buildConfiguration(spec: Spec): Record<string, string> {
  const nodePathMap = [{ node: "DEFAULT_PATH_FOR_NON_LISTED_NODES", paths: [spec.storage.localPath.directory] }];
  return {
    "config.json": toJson({ nodePathMap }),
    "helperPod.yaml": toYaml(buildHelperPod(spec)),
    // A volume is writable by any user, so its parent excludes the host's users, unless it has other contents.
    setup: joinLines(
      "set -eu",
      'parent=$(dirname "$VOL_DIR")',
      '[ -n "$(ls -A "$parent" | grep -vx lost+found)" ] || chmod 0700 "$parent"',
      'mkdir -p -m 0777 "$VOL_DIR"',
    ),
    teardown: joinLines("set -eu", 'rm -rf "$VOL_DIR"'),
  };
}

function buildDeploymentSpec(spec: Spec, configuration: Record<string, string>): V1DeploymentSpec {
  const args = [
    "start",
    "--config=/etc/config/config.json",
    "--helper-pod-file=/etc/config/helperPod.yaml",
    `--namespace=${NAMESPACE}`,
    `--configmap-name=${CONFIG_MAP}`,
    `--service-account-name=${NAME}`,
  ];
  return {
    replicas: 1,
    selector: { matchLabels: LABELS },
    // It has no leader election.
    strategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable: 1, maxSurge: 0 } },
    template: {
      metadata: { labels: LABELS, annotations: buildRestartAnnotations(JSON.stringify(configuration)) },
      spec: {
        serviceAccountName: NAME,
        priorityClassName: "system-cluster-critical",
        nodeSelector: LINUX,
        tolerations: DNS_TOLERATIONS,
        containers: [
          {
            name: NAME,
            image: getPinnedImage(spec, "localPath"),
            command: [NAME, ...args],
            env: QUICK_FAILOVER,
            resources: { requests: { cpu: "10m", memory: "32Mi" } },
            // Each request to /ready causes five API requests, so it is probed only during startup.
            startupProbe: { httpGet: { path: "/ready", port: HEALTH_PORT }, periodSeconds: 2, failureThreshold: 150 },
            livenessProbe: { httpGet: { path: "/health", port: HEALTH_PORT }, timeoutSeconds: 5 },
            securityContext: buildRestrictedContext(65534),
            volumeMounts: [{ name: "config", mountPath: "/etc/config", readOnly: true }],
          },
        ],
        volumes: [{ name: "config", configMap: { name: CONFIG_MAP } }],
      },
    },
  };
}
