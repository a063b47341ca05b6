import type { V1Container, V1PodSpec, V1Probe, V1Volume, V1VolumeMount } from "@kubernetes/client-node";
import { toMirroredImage } from "../../../artifacts/catalog.ts";
import type { Spec } from "../../../spec/index.ts";
import type { KubeObject } from "../../../util/kube-object.ts";
import { CONTROL_PLANE_ROLE, LINUX } from "../../objects.ts";
import { buildHostVolume, requireSettings, toEnvVars } from "../parts.ts";
import { CERTIFICATE_DIRECTORY, getTenant, NAMESPACE } from "./config.ts";
import { ACCOUNTS } from "./resources.ts";

export const CONFIG_MAP = "aci-containers-config";
export const SECRET = "aci-user-cert";
export const IMAGES = [
  "cnideploy",
  "aci-containers-host",
  "opflex",
  "openvswitch",
  "aci-containers-controller",
] as const;

type Image = (typeof IMAGES)[number];
type Annotations = Record<string, string>;

export const getImage = (spec: Spec, name: Image): string =>
  toMirroredImage(spec, `docker.io/noiro/${name}:6.1.1.1.81c2369`);

const buildMount = (name: string, mountPath: string): V1VolumeMount => ({ name, mountPath });
const STATE_MOUNTS = [
  buildMount("var", "/usr/local/var"),
  buildMount("run", "/run"),
  buildMount("run", "/usr/local/run"),
];
const STATE_VOLUMES = [buildHostVolume("var", "/var"), buildHostVolume("run", "/run"), buildHostVolume("etc", "/etc")];
const LOG_MOUNTS = ["pods", "containers"].map((name) => ({
  ...buildMount(`${name}-logs`, `/var/log/${name}`),
  readOnly: true,
}));
const LOG_VOLUMES = LOG_MOUNTS.map(({ name, mountPath }) => buildHostVolume(name, mountPath));
const OPFLEX_DIRECTORY = "/usr/local/etc/opflex-agent-ovs";
const CONFIG_DIRECTORY = "/usr/local/etc/aci-containers";
const NODE_POD_SETTINGS = {
  hostPID: true,
  hostIPC: true,
  serviceAccountName: ACCOUNTS.host,
  tolerations: [{ operator: "Exists" }],
};

export function buildWorkloads(spec: Spec, annotations: Annotations): KubeObject[] {
  const controller = { replicas: 1, strategy: { type: "Recreate" } };
  return [
    buildWorkload("DaemonSet", "aci-containers-host", buildHostPodSpec(spec), annotations),
    buildWorkload("DaemonSet", "aci-containers-openvswitch", buildSwitchPodSpec(spec), {}),
    buildWorkload("Deployment", "aci-containers-controller", buildControllerPodSpec(spec), annotations, controller),
  ];
}

function buildWorkload(kind: string, name: string, pod: V1PodSpec, annotations: Annotations, rest = {}): KubeObject {
  const labels = { name, "network-plugin": "aci-containers" };
  const spec = { hostNetwork: true, nodeSelector: LINUX, priorityClassName: "system-node-critical", ...pod };
  return {
    apiVersion: "apps/v1",
    kind,
    metadata: { name, namespace: NAMESPACE, labels },
    spec: { ...rest, selector: { matchLabels: labels }, template: { metadata: { labels, annotations }, spec } },
  };
}

function buildContainer(spec: Spec, name: string, image: Image, add?: string[]): V1Container {
  const { imagePullPolicy, privileged, memoryLimit, ovsMemoryLimit } = requireSettings(spec.network.aci);
  return {
    name,
    image: getImage(spec, image),
    imagePullPolicy,
    resources: {
      requests: { memory: "128Mi" },
      limits: { memory: image === "openvswitch" ? ovsMemoryLimit : memoryLimit },
    },
    ...(add && { securityContext: { privileged, ...(add.length > 0 && { capabilities: { add } }) } }),
  };
}

function buildStatusProbe(port: number): V1Probe {
  return {
    httpGet: { path: "/status", port },
    initialDelaySeconds: 120,
    periodSeconds: 60,
    timeoutSeconds: 30,
    failureThreshold: 10,
  };
}

function buildConfigVolume(key: string, path: string): V1Volume {
  return { name: key, configMap: { name: CONFIG_MAP, items: [{ key, path }] } };
}

function buildHostPodSpec(spec: Spec): V1PodSpec {
  const binaries = buildMount("opt", "/mnt/cni-bin");
  const generated = buildMount("generated", `${OPFLEX_DIRECTORY}/base-conf.d`);
  return {
    ...NODE_POD_SETTINGS,
    initContainers: [{ ...buildContainer(spec, "cnideploy", "cnideploy", ["SYS_ADMIN"]), volumeMounts: [binaries] }],
    containers: [
      {
        ...buildContainer(spec, "aci-containers-host", "aci-containers-host", [
          "SYS_ADMIN",
          "NET_ADMIN",
          "SYS_PTRACE",
          "NET_RAW",
        ]),
        env: toEnvVars({
          KUBERNETES_NODE_NAME: { field: "spec.nodeName" },
          TENANT: getTenant(requireSettings(spec.network.aci)),
          DURATION_WAIT_FOR_NETWORK: 210,
        }),
        livenessProbe: buildStatusProbe(8090),
        volumeMounts: [
          ...[...STATE_MOUNTS, ...LOG_MOUNTS, binaries, generated],
          buildMount("etc", "/mnt/cni-conf"),
          buildMount("host-agent-config", CONFIG_DIRECTORY),
          // containerd mounts each pod's network namespace here after this container has started.
          { ...buildMount("netns", "/run/netns"), readOnly: true, mountPropagation: "HostToContainer" },
        ],
      },
      {
        ...buildContainer(spec, "opflex-agent", "opflex", ["NET_ADMIN"]),
        env: toEnvVars({ REBOOT_WITH_OVS: true }),
        volumeMounts: [...STATE_MOUNTS, generated, buildMount("opflex-agent-config", `${OPFLEX_DIRECTORY}/conf.d`)],
      },
      {
        ...buildContainer(spec, "mcast-daemon", "opflex", []),
        command: ["/bin/sh", "/usr/local/bin/launch-mcastdaemon.sh"],
        volumeMounts: STATE_MOUNTS,
      },
    ],
    volumes: [
      ...[...STATE_VOLUMES, ...LOG_VOLUMES, buildHostVolume("opt", "/opt"), buildHostVolume("netns", "/run/netns")],
      { name: "generated", emptyDir: { medium: "Memory" } },
      buildConfigVolume("host-agent-config", "host-agent.conf"),
      buildConfigVolume("opflex-agent-config", "local.conf"),
    ],
  };
}

function buildSwitchPodSpec(spec: Spec): V1PodSpec {
  return {
    ...NODE_POD_SETTINGS,
    containers: [
      {
        ...buildContainer(spec, "aci-containers-openvswitch", "openvswitch", [
          "NET_ADMIN",
          "SYS_MODULE",
          "SYS_NICE",
          "IPC_LOCK",
        ]),
        env: toEnvVars({ OVS_RUNDIR: "/usr/local/var/run/openvswitch" }),
        livenessProbe: { exec: { command: ["/usr/local/bin/liveness-ovs.sh"] } },
        volumeMounts: [
          ...STATE_MOUNTS,
          ...LOG_MOUNTS,
          buildMount("etc", "/usr/local/etc"),
          buildMount("modules", "/lib/modules"),
        ],
      },
    ],
    volumes: [...STATE_VOLUMES, ...LOG_VOLUMES, buildHostVolume("modules", "/lib/modules")],
  };
}

function buildControllerPodSpec(spec: Spec): V1PodSpec {
  const buildNodeToleration = (state: string): object => ({ key: `node.kubernetes.io/${state}`, operator: "Exists" });
  return {
    serviceAccountName: ACCOUNTS.controller,
    tolerations: [
      { key: CONTROL_PLANE_ROLE, operator: "Exists", effect: "NoSchedule" },
      // No node is ready until this pod has run.
      { ...buildNodeToleration("not-ready"), effect: "NoSchedule" },
      ...["not-ready", "unreachable"].map((state) => ({
        ...buildNodeToleration(state),
        effect: "NoExecute",
        tolerationSeconds: 600,
      })),
    ],
    containers: [
      {
        ...buildContainer(spec, "aci-containers-controller", "aci-containers-controller"),
        env: toEnvVars({
          SYSTEM_NAMESPACE: NAMESPACE,
          ACI_SNAT_NAMESPACE: NAMESPACE,
          ACI_SNAGLOBALINFO_NAME: "snatglobalinfo",
          ACI_RDCONFIG_NAME: "routingdomain-config",
        }),
        livenessProbe: buildStatusProbe(8091),
        volumeMounts: [
          ...LOG_MOUNTS,
          buildMount("controller-config", CONFIG_DIRECTORY),
          buildMount("certificate", CERTIFICATE_DIRECTORY),
        ],
      },
    ],
    volumes: [
      ...LOG_VOLUMES,
      buildConfigVolume("controller-config", "controller.conf"),
      { name: "certificate", secret: { secretName: SECRET } },
    ],
  };
}
