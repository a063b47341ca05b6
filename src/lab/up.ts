import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { isEqual } from "es-toolkit";
import pLimit from "p-limit";
import { HawserError, UsageError } from "../util/errors.ts";
import { ensureBaseFilesystem } from "./base.ts";
import { buildClusterFile } from "./cluster-file.ts";
import { createDisk, generateKey } from "./disk.ts";
import { labDown, removeRuntime } from "./down.ts";
import { describeLab, type Lab, type LabPaths, type LabRecord, listOwnedPaths } from "./layout.ts";
import { withLabLock } from "./lock.ts";
import { createNetwork, findFreeSubnet, hasNetwork, isFree, listMachineRoutes } from "./network.ts";
import { type LabOptions, type LabTopology, resolveTopology } from "./options.ts";
import { packagesBundle } from "./packages/bundle.ts";
import { startHost } from "./power.ts";
import { locateLab, readLab } from "./record.ts";
import { awaitAllSettled, type Report, requireExecutables, requireRoot } from "./system.ts";
import { ensureUpstreamBundle } from "./upstream.ts";

const RECREATE_FIX = "Remove the lab with `hawser lab down`, and make a new one.";

/** Boots a lab's hosts and writes their cluster.yaml; it installs nothing. On an existing lab it boots what is off. */
export async function labUp(options: LabOptions = {}): Promise<Lab> {
  requireRoot();
  return withLabLock(() => createOrResumeLab(options));
}

async function createOrResumeLab(options: LabOptions): Promise<Lab> {
  const report = options.report ?? (() => {});
  const paths = locateLab(options.dir);
  const recorded = await readLab(paths);
  // A lab that was interrupted while it was being made holds no user data, and is recreated.
  const existing = existsSync(getCompletionMarkerPath(paths)) ? recorded : undefined;
  const topology = await resolveTopology(options, existing);
  if (!recorded) requireNoUnmanagedFiles(paths);
  await checkMachine();
  const suppliedBundle = options.bundle === undefined ? undefined : resolve(options.bundle);
  if (existing) return resumeLab(existing, { ...topology, bundle: suppliedBundle ?? existing.bundle }, report);

  const ensureBundle = topology.source === "packages" ? packagesBundle : ensureUpstreamBundle;
  const [base, bundle] = await awaitAllSettled([
    ensureBaseFilesystem(report),
    suppliedBundle ?? ensureBundle(topology.kubernetes, report),
  ]);
  await (recorded ? labDown(paths.dir) : removeRuntime(paths));
  try {
    return await createLab(
      paths,
      { hawserLab: 1, ...topology, base, bundle, subnet: findFreeSubnet(await listMachineRoutes()) },
      report,
    );
  } catch (error) {
    await labDown(paths.dir);
    throw error;
  }
}

const BOOT_CONCURRENCY = 12;

async function createLab(paths: LabPaths, record: LabRecord, report: Report): Promise<Lab> {
  const lab = describeLab(paths, record);
  await mkdir(lab.dir, { recursive: true });
  await writeFile(lab.recordFile, `${JSON.stringify(record, null, 2)}\n`);
  await mkdir(lab.disks, { mode: 0o700 });
  report(`Booting ${lab.hosts.map((host) => host.name).join(", ")}`);
  const [operatorKey] = await awaitAllSettled([generateKey(lab.sshKey), createNetwork(lab)]);
  const limitBoots = pLimit(BOOT_CONCURRENCY);
  const knownHosts = await awaitAllSettled(
    lab.hosts.map((host) =>
      limitBoots(async () => {
        const line = await createDisk(lab, host, operatorKey);
        await startHost(lab, host.name);
        return line;
      }),
    ),
  );
  await writeFile(lab.knownHosts, knownHosts.join(""));
  await writeFile(lab.clusterFile, await buildClusterFile(lab));
  await writeFile(getCompletionMarkerPath(lab), "");
  return lab;
}

function getCompletionMarkerPath(paths: LabPaths): string {
  return join(paths.disks, ".complete");
}

async function resumeLab(lab: Lab, topology: LabTopology & Pick<Lab, "bundle">, report: Report): Promise<Lab> {
  if (!isEqual(lab, { ...lab, ...topology })) {
    throw new UsageError(`${lab.dir} already holds a lab with other hosts, another version or another source.`, {
      fix: "Remove it with `hawser lab down`, or give another --dir.",
    });
  }
  const missingPath = [lab.base, lab.bundle].find((path) => !existsSync(path));
  if (missingPath) {
    throw new HawserError(`The lab in ${lab.dir} was made from ${missingPath}, which no longer exists.`, {
      fix: RECREATE_FIX,
    });
  }
  report(`Using the lab in ${lab.dir}`);
  if (!hasNetwork(lab)) {
    await removeRuntime(lab);
    if (!isFree(lab.subnet, await listMachineRoutes())) {
      throw new HawserError(`A route on this machine now overlaps the lab's subnet ${lab.cidrs.ipv4}.`, {
        fix: RECREATE_FIX,
      });
    }
    await createNetwork(lab);
  }
  await awaitAllSettled(lab.hosts.map((host) => startHost(lab, host.name)));
  if (!existsSync(lab.clusterFile)) await writeFile(lab.clusterFile, await buildClusterFile(lab));
  return lab;
}

function requireNoUnmanagedFiles(paths: LabPaths): void {
  const unmanagedPath = [paths.recordFile, ...listOwnedPaths(paths)].find(existsSync);
  if (!unmanagedPath) return;
  throw new UsageError(`${unmanagedPath} does not belong to a lab, and the lab would overwrite it.`, {
    fix: "Give another --dir.",
  });
}

async function checkMachine(): Promise<void> {
  await requireExecutables(["runc", "ip", "unshare", "nsenter", "sysctl", "ssh-keygen"]);
  if (existsSync("/proc/sys/net/bridge")) return;
  throw new HawserError(
    "Kubernetes needs the kernel module br_netfilter, and the lab does not change this machine's kernel.",
    {
      fix: "Load it with `modprobe br_netfilter`.",
    },
  );
}
