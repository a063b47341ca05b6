import { stringify } from "yaml";
import { openBundle } from "../artifacts/bundle.ts";
import { PROBE_IMAGE } from "../artifacts/catalog.ts";
import type { Bundle } from "../artifacts/types.ts";
import { IMAGES } from "../catalog/sources.ts";
import { compareVersions } from "../catalog/version.ts";
import { WITHOUT_CGROUP_V1 } from "../plan/preconditions/platform.ts";
import { hasCgroupV2 } from "./container.ts";
import type { Lab } from "./layout.ts";

/** What Kubernetes needs on hosts that share a kernel and a disk, and may not raise their own limits. */
export function buildNestedOverrides(): Record<
  "kubeadm" | "kubelet" | "kubeProxy" | "containerd",
  Record<string, unknown>
> {
  const hasSystemdCgroups = hasCgroupV2();
  return {
    kubeadm: { ignorePreflightErrors: ["SystemVerification"] },
    kubelet: {
      cgroupDriver: hasSystemdCgroups ? "systemd" : "cgroupfs",
      featureGates: { KubeletInUserNamespace: true },
      maxOpenFiles: 20000,
      imageGCHighThresholdPercent: 100,
      evictionHard: { "nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%" },
    },
    kubeProxy: { conntrack: { maxPerCore: 0 }, oomScoreAdj: 0 },
    containerd: {
      plugins: {
        "io.containerd.grpc.v1.cri": {
          restrict_oom_score_adj: true,
          disable_hugetlb_controller: true,
          disable_apparmor: true,
          containerd: { runtimes: { runc: { options: { SystemdCgroup: hasSystemdCgroups } } } },
        },
      },
    },
  };
}

/** An ordinary cluster.yaml for the lab's hosts. */
export async function buildClusterFile(lab: Lab): Promise<string> {
  const bundle = await openBundle(lab.bundle);
  const images = findImageReplacements(bundle);
  const hasMetricsServer = bundle.images.some(({ reference }) => reference.includes("/metrics-server:"));
  const overrides = buildNestedOverrides();
  if (!hasCgroupV2() && compareVersions(lab.kubernetes, WITHOUT_CGROUP_V1) >= 0) overrides.kubelet.failCgroupV1 = false;
  return stringify({
    apiVersion: "hawser/v1",
    name: "lab",
    ssh: { user: "root", key: lab.sshKey, knownHosts: lab.knownHosts, hostKeyChecking: "strict" },
    kubernetes: { version: lab.kubernetes },
    nodes: lab.hosts
      .filter((host) => host.role !== "extra")
      .map((host) => ({ name: host.name, address: host.ipv4, roles: [host.role] })),
    ...(!hasMetricsServer && { metricsServer: { enabled: false } }),
    artifacts: { bundle: lab.bundle, ...images },
    overrides,
  });
}

/** The `artifacts` settings with which hosts ask for the images under the names that `bundle` has for them. */
function findImageReplacements({ images }: Bundle): object {
  const references = images.map(({ reference }) => reference);
  const registry = references.map((reference) => /^(.*)\/kube-apiserver:/.exec(reference)?.[1]).find(Boolean);
  const names = ["pause", "etcd", "coredns", "haproxy", "traefik"] as const;
  const replacements = names.flatMap((name) => {
    const reference = references.find((candidate) => candidate.includes(`${name}:`));
    // Under its publisher's name, `up` finds an image in the bundle at any version.
    const isUpstream = reference === IMAGES[name](/:v?([\d.]+)[^/]*$/.exec(reference ?? "")?.[1] ?? "");
    return reference && !isUpstream ? [[name, reference]] : [];
  });
  const probe = references.find((reference) => reference.includes("/busybox:") && reference !== PROBE_IMAGE);
  return {
    ...(registry && registry !== "registry.k8s.io" && { registry: { host: registry } }),
    images: { ...Object.fromEntries(replacements), probe },
  };
}
