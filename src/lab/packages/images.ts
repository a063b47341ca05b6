import { symlink } from "node:fs/promises";
import { join } from "node:path";
import { HawserError } from "../../util/errors.ts";
import { runCommand } from "../system.ts";
import type { ImageRecipe } from "./image.ts";
import { BUSYBOX_IMAGE, getImageVersion, LAB_IMAGES, TRAEFIK_IMAGE } from "./references.ts";
import type { Source } from "./sources.ts";

// As process 1, sleep would ignore SIGTERM; the shell takes it, and reaps orphans too.
// Given an argument it ends at once, because kubeadm checks a cluster's health by running `pause -v`.
const PAUSE = "trap 'exit 0' TERM INT; while [ $# = 0 ]; do /bin/busybox sleep inf & wait; done";

/** Each image has its executables, entry point and user where the image that it replaces has them. */
export function listImageRecipes(debian: Source, conda: Source, kubeProxyBase: Source): ImageRecipe[] {
  const getDebianPath = (path: string): string => join(debian.root, path);
  const getCondaBinary = (name: string): string => join(conda.root, "bin", name);
  const busybox = { "bin/busybox": getDebianPath("usr/bin/busybox") };
  const createKubernetesRecipe = (name: string): ImageRecipe => ({
    reference: `registry.k8s.io/${name}:v${conda.version("kubernetes-server")}`,
    executables: { [`usr/local/bin/${name}`]: getCondaBinary(name) },
    config: { Cmd: [`/usr/local/bin/${name}`] },
  });

  return [
    ...["kube-apiserver", "kube-controller-manager", "kube-scheduler"].map(createKubernetesRecipe),
    createKubeProxyRecipe(conda.version("kubernetes-server"), getCondaBinary("kube-proxy"), kubeProxyBase),
    {
      reference: requireMatchingVersion(LAB_IMAGES.pause, debian.version("busybox-static")),
      files: busybox,
      config: { Entrypoint: ["/bin/busybox", "sh", "-c", PAUSE, "pause"], User: "65535:65535" },
    },
    {
      reference: requireMatchingVersion(LAB_IMAGES.etcd, debian.version("etcd-server")),
      executables: {
        "usr/local/bin/etcd": getDebianPath("usr/bin/etcd"),
        "usr/local/bin/etcdctl": getDebianPath("usr/bin/etcdctl"),
      },
      config: { Cmd: ["/usr/local/bin/etcd"] },
    },
    {
      reference: LAB_IMAGES.coredns,
      files: { coredns: getCondaBinary("coredns") },
      config: { Entrypoint: ["/coredns"], User: "65532:65532" },
      finish: (root) => runCommand("setcap", ["cap_net_bind_service=+ep", join(root, "coredns")]),
    },
    {
      reference: requireMatchingVersion(LAB_IMAGES.haproxy, debian.version("haproxy")),
      executables: { "usr/local/sbin/haproxy": getDebianPath("usr/sbin/haproxy") },
      config: { Cmd: ["haproxy", "-f", "/usr/local/etc/haproxy/haproxy.cfg"], User: "haproxy", StopSignal: "SIGUSR1" },
    },
    {
      reference: requireMatchingVersion(BUSYBOX_IMAGE, debian.version("busybox-static")),
      files: busybox,
      config: { Cmd: ["sh"] },
      finish: linkApplets,
    },
    {
      reference: TRAEFIK_IMAGE,
      executables: { "usr/local/bin/traefik": getCondaBinary("traefik") },
      config: { Entrypoint: ["traefik"] },
      finish: (root) => runCommand("strip", [join(root, "usr/local/bin/traefik")]),
    },
  ];
}

export function createKubeProxyRecipe(version: string, executable: string, base: Source): ImageRecipe {
  return {
    reference: `registry.k8s.io/kube-proxy:v${version}`,
    base: base.root,
    files: { "usr/local/bin/kube-proxy": executable },
    config: { Cmd: ["/usr/local/bin/kube-proxy"] },
    // Upstream's wrapper picks the backend that the host's kubelet uses, which on Debian is this one.
    async finish(root) {
      for (const name of ["iptables", "ip6tables"].flatMap((tool) => [tool, `${tool}-save`, `${tool}-restore`]))
        await symlink("xtables-nft-multi", join(root, "usr/sbin", name));
    },
  };
}

async function linkApplets(root: string): Promise<void> {
  const applets = (await runCommand(join(root, "bin/busybox"), ["--list"])).split("\n");
  for (const applet of applets.filter((name) => name !== "busybox"))
    await symlink("busybox", join(root, "bin", applet));
}

function requireMatchingVersion(reference: string, version: string): string {
  if (`${version}.`.startsWith(`${getImageVersion(reference)}.`)) return reference;
  throw new HawserError(`Debian now ships version ${version} for the lab's image ${reference}.`, {
    fix: "Upgrade Hawser, or use --source upstream.",
  });
}
