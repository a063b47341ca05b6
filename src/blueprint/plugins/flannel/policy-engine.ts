/** kube-network-policies, which enforces NetworkPolicy beside flannel. */
import type { V1PodSpec } from "@kubernetes/client-node";
import { compareVersions, parseImageVersion } from "../../../catalog/version.ts";
import type { Spec } from "../../../spec/index.ts";
import { LINUX } from "../../objects.ts";
import { buildDirectApiEnvironment, buildHostVolume, requireSettings, toEnvVars } from "../parts.ts";
import { getFlannelImages } from "./images.ts";

export const POLICY_ENGINE = "kube-network-policies";
export const POLICY_ENGINE_TABLE = `inet ${POLICY_ENGINE}`;

/**
 * Earlier releases queue the node's own address once a policy selects a hostNetwork pod. Failing closed would then drop
 * the node-local load balancer's traffic, without which the engine cannot reach the API and restart.
 */
export const FAIL_CLOSED_MIN_VERSION = "1.1.1";

const METRICS_ADDRESS = "127.0.0.1:9080";
const NRI_DIRECTORY = "/var/run/nri";
const NETNS_DIRECTORY = "/var/run/netns";

/** False also for a `policyImage` whose tag names no release. */
export function canFailClosed(spec: Spec): boolean {
  const version = parseImageVersion(getFlannelImages(spec).policy);
  return version !== undefined && compareVersions(version, FAIL_CLOSED_MIN_VERSION) >= 0;
}

export function buildPolicyEnginePodSpec(spec: Spec): V1PodSpec {
  return {
    serviceAccountName: POLICY_ENGINE,
    nodeSelector: LINUX,
    // On SIGTERM it deletes its table and then sleeps for 5 s, during which no policy is enforced.
    terminationGracePeriodSeconds: 1,
    containers: [
      {
        name: POLICY_ENGINE,
        image: getFlannelImages(spec).policy,
        imagePullPolicy: requireSettings(spec.network.flannel).imagePullPolicy,
        command: [
          "/bin/netpol",
          "--hostname-override=$(NODE_NAME)",
          `--metrics-bind-address=${METRICS_ADDRESS}`,
          ...(canFailClosed(spec) ? ["--fail-open=false"] : []),
        ],
        env: toEnvVars({ NODE_NAME: { field: "spec.nodeName" }, ...buildDirectApiEnvironment(spec) }),
        resources: { requests: { cpu: "100m", memory: "50Mi" } },
        securityContext: { privileged: true },
        volumeMounts: [
          { name: "modules", mountPath: "/lib/modules", readOnly: true },
          { name: "nri", mountPath: NRI_DIRECTORY },
          { name: "netns", mountPath: NETNS_DIRECTORY, mountPropagation: "HostToContainer" },
        ],
      },
    ],
    volumes: [
      buildHostVolume("modules", "/lib/modules"),
      buildHostVolume("nri", NRI_DIRECTORY, "DirectoryOrCreate"),
      // It does not exist before a node's first pod that has a network namespace.
      buildHostVolume("netns", NETNS_DIRECTORY, "DirectoryOrCreate"),
    ],
  };
}
