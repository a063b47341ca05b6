import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Arch } from "../../artifacts/types.ts";
import { HawserError } from "../../util/errors.ts";
import { withCache } from "../cache.ts";
import { bootstrapDebian, DEBIAN_SUITE } from "../debian.ts";
import { runCommand } from "../system.ts";

export const PLATFORM: { arch: Arch; triplet: string; loader: string } =
  process.arch === "arm64"
    ? { arch: "arm64", triplet: "aarch64-linux-gnu", loader: "lib/ld-linux-aarch64.so.1" }
    : { arch: "amd64", triplet: "x86_64-linux-gnu", loader: "lib64/ld-linux-x86-64.so.2" };

const DEBIAN_PACKAGES = [
  ...["containerd", "runc", "containernetworking-plugins", "etcd-server", "etcd-client", "haproxy"],
  ...["busybox-static", "base-files"],
];

/** Upstream builds kube-proxy's image from these packages of Debian 12, whatever the host runs. */
const KUBE_PROXY_SUITE = "bookworm";
const KUBE_PROXY_PACKAGES = ["nftables", "iptables", "ipset", "conntrack", "kmod", "netbase", "base-files"];

/** Packages unpacked under `root`. */
export interface Source {
  root: string;
  version(packageName: string): string;
}

export function extractDebianPackages(): Promise<Source> {
  return extractPackages(DEBIAN_SUITE, DEBIAN_PACKAGES);
}

export function extractKubeProxyBase(): Promise<Source> {
  return extractPackages(KUBE_PROXY_SUITE, KUBE_PROXY_PACKAGES);
}

async function extractPackages(suite: string, packages: string[]): Promise<Source> {
  const options = ["--variant=extract", '--extract-hook=ls "$1"/var/cache/apt/archives >"$1"/debs'];
  const root = await withCache("debian", [suite, packages], (directory) =>
    bootstrapDebian(directory, packages, options, suite),
  );
  const archives = (await readFile(join(root, "debs"), "utf8")).split("\n");
  return { root, version: (name) => findVersion(archives, name, `^${name}_(?:\\d+%3a)?(\\d+(?:\\.\\d+)*)`) };
}

export async function installCondaPackages(root: string, specs: readonly string[]): Promise<Source> {
  await runCommand("micromamba", [
    "create",
    "--yes",
    "--quiet",
    "-p",
    root,
    "--override-channels",
    "-c",
    "conda-forge",
    ...specs,
  ]);
  const records = await readdir(join(root, "conda-meta"));
  return { root, version: (name) => findVersion(records, name, `^${name}-(\\d[^-]*)-`) };
}

function findVersion(fileNames: readonly string[], packageName: string, pattern: string): string {
  const version = fileNames.map((fileName) => new RegExp(pattern).exec(fileName)?.[1]).find(Boolean);
  if (!version) throw new HawserError(`The package ${packageName} was not installed.`);
  return version;
}

/** The paths of the shared libraries that an executable loads on a system made of `debian`. */
export async function listSharedLibraries(executable: string, debian: Source): Promise<string[]> {
  // The loader crashes on a static executable, which older Kubernetes packages have.
  if (!(await runCommand("readelf", ["--program-headers", executable])).includes("INTERP")) return [];
  const libraryDirectory = join(debian.root, "usr/lib", PLATFORM.triplet);
  const loader = join(debian.root, PLATFORM.loader);
  const listing = await runCommand(loader, [
    "--inhibit-cache",
    "--library-path",
    libraryDirectory,
    "--list",
    executable,
  ]);
  return [...listing.matchAll(/^\s*lib\S+ => (\S+)/gm)].map(([, path]) => path ?? "");
}
