import { release } from "node:os";
import { type Access, buildProxyEnvironment } from "../../../artifacts/access.ts";
import { UNITS } from "../../../protocol/paths.ts";
import { getErrorMessage, HawserError } from "../../../util/errors.ts";
import { hasExecutable, runCommand, tryCommand } from "../../command.ts";
import { listTables } from "../../nftables.ts";
import { readRecord, startRecord, updateRecord } from "../../record.ts";
import { readUnitStates } from "../../systemd.ts";

type Manager = "apt-get" | "dnf" | "zypper";

/** Where a package is not named after its executable. */
const PACKAGES: Record<string, Record<Manager, string>> = {
  ip: { "apt-get": "iproute2", dnf: "iproute", zypper: "iproute2" },
  tc: { "apt-get": "iproute2", dnf: "iproute-tc", zypper: "iproute2" },
  nft: { "apt-get": "nftables", dnf: "nftables", zypper: "nftables" },
  wg: { "apt-get": "wireguard-tools", dnf: "wireguard-tools", zypper: "wireguard-tools" },
  conntrack: { "apt-get": "conntrack", dnf: "conntrack-tools", zypper: "conntrack-tools" },
  apparmor_parser: { "apt-get": "apparmor", dnf: "apparmor-parser", zypper: "apparmor-parser" },
};

const INSTALL_ARGS: Record<Manager, string[]> = {
  "apt-get": ["install", "--yes", "--no-install-recommends", "--no-remove", "-o", "DPkg::Lock::Timeout=300"],
  dnf: ["install", "--assumeyes"],
  zypper: ["--non-interactive", "install", "--no-recommends"],
};

export async function isInstalled(executable: string): Promise<boolean> {
  // A policy, not an executable. Only the RPM distributions package it.
  if (executable === "container-selinux") return !hasExecutable("rpm") || tryCommand("rpm", ["--query", executable]);
  return hasExecutable(executable);
}

export async function hasContainerdUnit(): Promise<boolean> {
  return (await readUnitStates([UNITS.containerd]))[UNITS.containerd]?.loaded ?? false;
}

/** The first change to any host, so it also records the host's prior state. Packages stay after `down`. */
export async function installPackages({
  executables,
  access,
}: {
  executables: string[];
  access: Access;
}): Promise<void> {
  const present = await Promise.all(executables.map(isInstalled));
  const missing = executables.filter((_, index) => !present[index]);
  if (missing.length > 0) await installMissingPackages(missing, access);
  if (!readRecord()) startRecord({ containerd: await hasContainerdUnit(), tables: await listTables() });
  updateRecord((record) => {
    record.programs = executables;
  });
}

async function installMissingPackages(executables: string[], access: Access): Promise<void> {
  const manager = (Object.keys(INSTALL_ARGS) as Manager[]).find(hasExecutable);
  if (!manager) {
    throw new HawserError(`the host lacks ${executables.join(", ")}, and has none of apt-get, dnf and zypper`, {
      fix: "Install those executables, then run again.",
    });
  }
  const packages = executables.map((executable) => PACKAGES[executable]?.[manager] ?? executable);
  const env = { DEBIAN_FRONTEND: "noninteractive", NEEDRESTART_SUSPEND: "1", ...buildProxyEnvironment(access) };
  try {
    // One unreachable repository fails the update, although the install may still succeed.
    if (manager === "apt-get") await runCommand(manager, ["update"], { env }).catch(() => "");
    await runCommand(manager, [...INSTALL_ARGS[manager], ...packages], { env, isUninterruptible: true });
  } catch (error) {
    const stderr = getErrorMessage(error).replace(/\/\/[^/\s@]+@/g, "//");
    throw new HawserError(`could not install ${packages.join(", ")}: ${stderr}`, {
      fix: "Install them from the distribution's media or mirror, then run again. A bundle holds no distribution packages.",
    });
  }
}

/** RHEL 10's cloud images leave out br_netfilter. The package must be the running kernel's, or it would bring a new kernel. */
export function installExtraModules(): Promise<string> {
  return runCommand("dnf", [...INSTALL_ARGS.dnf, `kernel-modules-extra-${release()}`], { isUninterruptible: true });
}
