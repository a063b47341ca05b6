import { mkdtemp, readdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { create } from "tar";
import type { BundleContents } from "../../artifacts/bundle.ts";
import { copyInto } from "./image.ts";
import { writeNodeRuntime } from "./node-runtime.ts";
import { PLATFORM, type Source } from "./sources.ts";

type ReleaseFile = BundleContents["files"][number];

/** The packages' executables, each in the layout of its upstream release. */
export async function buildReleaseFiles(debian: Source, conda: Source, scratch: string): Promise<ReleaseFile[]> {
  const { arch } = PLATFORM;
  const getDebianPath = (path: string): string => join(debian.root, path);
  const getCondaBinary = (name: string): string => join(conda.root, "bin", name);
  const mapToDirectory = (directory: string, paths: readonly string[]): Record<string, string> =>
    Object.fromEntries(paths.map((path) => [join(directory, basename(path)), path]));

  const packDirectory = async (
    name: string,
    version: string,
    populate: (directory: string) => Promise<void>,
  ): Promise<ReleaseFile> => {
    const cwd = await mkdtemp(join(scratch, `${name}-`));
    await populate(cwd);
    const path = `${cwd}.tar.gz`;
    // Stored, not compressed: every lab cluster unpacks these, and they cross no real network.
    await create({ file: path, cwd, gzip: { level: 0 }, portable: true, mtime: new Date(0) }, await readdir(cwd));
    return { name, version, arch, path };
  };
  const packFiles = (name: string, version: string, files: Record<string, string>): Promise<ReleaseFile> =>
    packDirectory(name, version, (directory) => copyInto(directory, files));

  const nodeDirectory = `node-v${conda.version("nodejs")}-linux-${process.arch}`;
  const etcdVersion = debian.version("etcd-client");
  const containerd = ["containerd", "ctr", "containerd-shim-runc-v2"].map((name) => getDebianPath(`usr/bin/${name}`));
  const cniPlugins = ["bridge", "host-local", "portmap", "loopback", "bandwidth", "ptp", "tuning"];

  return Promise.all([
    ...["kubeadm", "kubelet", "kubectl"].map((name) => ({
      name,
      version: conda.version("kubernetes-server"),
      arch,
      path: getCondaBinary(name),
    })),
    { name: "runc", version: debian.version("runc"), arch, path: getDebianPath("usr/sbin/runc") },
    packDirectory("node", conda.version("nodejs"), (directory) =>
      writeNodeRuntime(join(directory, nodeDirectory), debian, conda),
    ),
    packFiles("containerd", debian.version("containerd"), mapToDirectory("bin", containerd)),
    packFiles(
      "cni-plugins",
      debian.version("containernetworking-plugins"),
      mapToDirectory(
        ".",
        cniPlugins.map((name) => getDebianPath(`usr/lib/cni/${name}`)),
      ),
    ),
    packFiles(
      "etcd-tools",
      etcdVersion,
      mapToDirectory(`etcd-v${etcdVersion}-linux-${arch}`, [
        getDebianPath("usr/bin/etcdctl"),
        getDebianPath("usr/bin/etcdutl"),
      ]),
    ),
    packFiles("helm", conda.version("kubernetes-helm"), mapToDirectory(`linux-${arch}`, [getCondaBinary("helm")])),
  ]);
}
