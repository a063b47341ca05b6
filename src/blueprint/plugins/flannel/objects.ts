import type { V1DaemonSetSpec, V1PodSpec } from "@kubernetes/client-node";
import { uniq } from "es-toolkit";
import { PATHS } from "../../../protocol/paths.ts";
import type { Spec } from "../../../spec/index.ts";
import { toJson } from "../../../util/formats.ts";
import type { KubeObject } from "../../../util/kube-object.ts";
import {
  buildConfigMap,
  buildReadRule,
  buildRestartAnnotations,
  buildRoleAndBinding,
  buildServiceAccount,
  LINUX,
  toAccountSubject,
} from "../../objects.ts";
import type { Context } from "../../types.ts";
import { buildHostVolume, buildPrivilegedNamespace, requireSettings } from "../parts.ts";
import { buildFlanneldCommand, buildFlanneldEnvironment, buildNetConf } from "./flanneld.ts";
import { getFlannelImages } from "./images.ts";
import { buildPolicyEnginePodSpec, POLICY_ENGINE } from "./policy-engine.ts";

export const NAMESPACE = "kube-flannel";
export const ACCOUNT = "flannel";
export const CONFLIST = `${PATHS.cniConfig}/10-flannel.conflist`;

const CONFIG = { name: "kube-flannel-cfg", directory: "/etc/kube-flannel" };
const HEALTH = { host: "127.0.0.1", port: 8081 };

export function buildFlannelObjects({ spec, podMtu }: Context): KubeObject[] {
  const { archTags, networkPolicy } = requireSettings(spec.network.flannel);
  const data = {
    "net-conf.json": toJson(buildNetConf(spec.network, podMtu)),
    "cni-conf.json": toJson(buildConflist(podMtu)),
  };
  const annotations = buildRestartAnnotations(JSON.stringify(data));
  const nodeStatusRule = { apiGroups: [""], resources: ["nodes/status"], verbs: ["patch"] };
  const buildFlanneldDaemonSet = (arch?: string): KubeObject =>
    buildDaemonSet(
      spec,
      arch ? `kube-flannel-ds-${arch}` : "kube-flannel-ds",
      buildFlanneldPodSpec(spec, arch),
      annotations,
    );
  return [
    buildPrivilegedNamespace(NAMESPACE),
    buildServiceAccount(ACCOUNT, NAMESPACE),
    ...buildRoleAndBinding(
      ACCOUNT,
      [buildReadRule("", "nodes"), nodeStatusRule],
      [toAccountSubject(ACCOUNT, NAMESPACE)],
    ),
    buildConfigMap(CONFIG.name, data, NAMESPACE),
    ...(archTags.length > 0 ? uniq(archTags).map(buildFlanneldDaemonSet) : [buildFlanneldDaemonSet()]),
    ...(networkPolicy ? buildPolicyObjects(spec) : []),
  ];
}

function buildConflist(mtu: number): unknown {
  return {
    name: "cbr0",
    cniVersion: "0.3.1",
    plugins: [
      { type: "flannel", delegate: { hairpinMode: true, isDefaultGateway: true, mtu } },
      { type: "portmap", capabilities: { portMappings: true } },
    ],
  };
}

function buildDaemonSet(spec: Spec, name: string, pod: V1PodSpec, annotations?: Record<string, string>): KubeObject {
  const { maxUnavailable } = requireSettings(spec.network.flannel);
  const labels = { app: name === POLICY_ENGINE ? POLICY_ENGINE : "flannel", "k8s-app": name };
  const nodePodSettings = {
    hostNetwork: true,
    priorityClassName: "system-node-critical",
    tolerations: [{ operator: "Exists" }],
  };
  const body: V1DaemonSetSpec = {
    selector: { matchLabels: labels },
    updateStrategy: { type: "RollingUpdate", rollingUpdate: { maxUnavailable } },
    template: { metadata: { labels, ...(annotations && { annotations }) }, spec: { ...nodePodSettings, ...pod } },
  };
  return { apiVersion: "apps/v1", kind: "DaemonSet", metadata: { name, namespace: NAMESPACE, labels }, spec: body };
}

function buildFlanneldPodSpec(spec: Spec, arch: string | undefined): V1PodSpec {
  const { imagePullPolicy, resources, image: customImage } = requireSettings(spec.network.flannel);
  const images = getFlannelImages(spec, arch);
  const config = { name: "config", mountPath: CONFIG.directory, readOnly: true };
  return {
    serviceAccountName: ACCOUNT,
    nodeSelector: { ...LINUX, ...(arch && { "kubernetes.io/arch": arch }) },
    initContainers: [
      {
        name: "install-cni-plugin",
        image: images.cni,
        imagePullPolicy,
        command: ["cp", "-f", "/flannel", `${PATHS.cniBin}/flannel`],
        volumeMounts: [{ name: "cni-bin", mountPath: PATHS.cniBin }],
      },
      {
        name: "install-cni",
        image: images.flannel,
        imagePullPolicy,
        command: ["cp", "-f", `${CONFIG.directory}/cni-conf.json`, CONFLIST],
        volumeMounts: [{ name: "cni-config", mountPath: PATHS.cniConfig }, config],
      },
    ],
    containers: [
      {
        name: "kube-flannel",
        image: images.flannel,
        imagePullPolicy,
        command: [...buildFlanneldCommand(spec), `--healthz-ip=${HEALTH.host}`, `--healthz-port=${HEALTH.port}`],
        env: buildFlanneldEnvironment(spec),
        resources: { requests: resources.requests, ...(Object.keys(resources.limits).length > 0 && resources) },
        securityContext: { privileged: false, capabilities: { add: ["NET_ADMIN", "NET_RAW"] } },
        // Releases older than the pinned one have no /readyz.
        readinessProbe: { httpGet: { ...HEALTH, path: customImage ? "/healthz" : "/readyz" }, periodSeconds: 2 },
        volumeMounts: [
          config,
          { name: "run", mountPath: "/run/flannel" },
          { name: "xtables-lock", mountPath: "/run/xtables.lock" },
        ],
      },
    ],
    volumes: [
      { name: "config", configMap: { name: CONFIG.name } },
      buildHostVolume("cni-bin", PATHS.cniBin),
      buildHostVolume("cni-config", PATHS.cniConfig, "DirectoryOrCreate"),
      buildHostVolume("run", "/run/flannel", "DirectoryOrCreate"),
      buildHostVolume("xtables-lock", "/run/xtables.lock", "FileOrCreate"),
    ],
  };
}

/** A separate DaemonSet: it needs privilege, which flanneld does not, and its image covers fewer architectures. */
function buildPolicyObjects(spec: Spec): KubeObject[] {
  const rules = [
    buildReadRule("", "pods", "nodes", "namespaces"),
    buildReadRule("networking.k8s.io", "networkpolicies"),
  ];
  return [
    buildServiceAccount(POLICY_ENGINE, NAMESPACE),
    ...buildRoleAndBinding(POLICY_ENGINE, rules, [toAccountSubject(POLICY_ENGINE, NAMESPACE)]),
    buildDaemonSet(spec, POLICY_ENGINE, buildPolicyEnginePodSpec(spec)),
  ];
}
