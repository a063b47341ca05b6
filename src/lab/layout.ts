import { createHash } from "node:crypto";
import { join } from "node:path";
import { range } from "es-toolkit";
import * as z from "zod";
import { UsageError } from "../util/errors.ts";

/** The last parts of the addresses that control planes and workers leave free. */
const EXTRA_HOST_NUMBERS = [...range(201, 255), ...range(20, 101)];

export const MAX_HOSTS = { controlPlanes: 9, workers: 99, extraHosts: EXTRA_HOST_NUMBERS.length };

// A host's name also names its port on the bridge, and a link's name has at most 15 characters.
const extraHostName = z.string().regex(/^(?!lo$|(cp|w)-\d+$)[a-z][a-z0-9-]{0,14}$/);

/** The options of `lab up`. All other lab properties derive from this and its directory. */
export const recordSchema = z.object({
  hawserLab: z.literal(1),
  controlPlanes: z.int().min(1).max(MAX_HOSTS.controlPlanes),
  workers: z.int().min(0).max(MAX_HOSTS.workers),
  extraHosts: z
    .array(extraHostName)
    .max(MAX_HOSTS.extraHosts)
    .refine((names) => new Set(names).size === names.length),
  kubernetes: z.string().regex(/^1\.\d+\.\d+$/),
  source: z.enum(["packages", "upstream", "bundle"]),
  subnet: z.int().min(0).max(255),
  base: z.string(),
  bundle: z.string(),
});
export type LabRecord = z.infer<typeof recordSchema>;

export interface Addresses {
  ipv4: string;
  ipv6: string;
}

export interface LabHost extends Addresses {
  name: string;
  /** An `extra` host is not listed in cluster.yaml. */
  role: "control-plane" | "worker" | "extra";
  mac: string;
}

/** A lab's paths. They derive from the directory's path alone, so a lab can be removed without its directory. */
export interface LabPaths {
  dir: string;
  /** Starts the name of the lab's cgroups, and is the name of this machine's link to it. */
  id: string;
  runtime: string;
  gatewayNamespace: string;
  recordFile: string;
  disks: string;
  clusterFile: string;
  kubeconfig: string;
  knownHosts: string;
  sshKey: string;
}

export interface Lab extends LabPaths, LabRecord {
  hosts: LabHost[];
  cidrs: Addresses;
  /** The hosts' router and resolver, which has no external route. */
  gateway: Addresses;
  /** This machine, as hosts see it. */
  machine: Addresses;
}

export const RUNTIME_ROOT = "/run/hawser-lab";
export const PREFIX = { ipv4: 24, ipv6: 64 };

export function getLabPaths(dir: string): LabPaths {
  const id = `hawser-${createHash("sha256").update(dir).digest("hex").slice(0, 8)}`;
  const runtime = join(RUNTIME_ROOT, id);
  return {
    dir,
    id,
    runtime,
    gatewayNamespace: join(runtime, "gateway"),
    recordFile: join(dir, "lab.json"),
    disks: join(dir, "hosts"),
    clusterFile: join(dir, "cluster.yaml"),
    kubeconfig: join(dir, "kubeconfig"),
    knownHosts: join(dir, "known_hosts"),
    sshKey: join(dir, "id_ed25519"),
  };
}

/** Everything that a lab puts in its directory, except its record. */
export function listOwnedPaths(paths: LabPaths): string[] {
  return [paths.clusterFile, paths.kubeconfig, paths.knownHosts, paths.sshKey, `${paths.sshKey}.pub`, paths.disks];
}

export function getSubnetCidrs(subnet: number): Addresses {
  return { ipv4: `10.213.${subnet}.0/${PREFIX.ipv4}`, ipv6: `fd68:6177:7365:${subnet}::/${PREFIX.ipv6}` };
}

export function describeLab(paths: LabPaths, record: LabRecord): Lab {
  const { subnet } = record;
  const buildAddresses = (hostNumber: number): Addresses => ({
    ipv4: `10.213.${subnet}.${hostNumber}`,
    ipv6: `fd68:6177:7365:${subnet}::${hostNumber}`,
  });
  const host = (name: string, role: LabHost["role"], hostNumber: number): LabHost => {
    const mac = [0x02, 0x68, 0x61, 0x77, subnet, hostNumber]
      .map((byte) => byte.toString(16).padStart(2, "0"))
      .join(":");
    return { name, role, mac, ...buildAddresses(hostNumber) };
  };
  const hosts = [
    ...range(1, record.controlPlanes + 1).map((hostNumber) =>
      host(`cp-${hostNumber}`, "control-plane", 10 + hostNumber),
    ),
    ...range(1, record.workers + 1).map((hostNumber) => host(`w-${hostNumber}`, "worker", 100 + hostNumber)),
    ...record.extraHosts.map((name, index) => host(name, "extra", EXTRA_HOST_NUMBERS[index] ?? 0)),
  ];
  return {
    ...paths,
    ...record,
    hosts,
    cidrs: getSubnetCidrs(subnet),
    gateway: buildAddresses(1),
    machine: buildAddresses(2),
  };
}

export function getHostByName(lab: Lab, name: string): LabHost {
  const host = lab.hosts.find((candidate) => candidate.name === name);
  if (host) return host;
  throw new UsageError(`The lab has no host ${name}.`, {
    fix: `Its hosts are ${lab.hosts.map((candidate) => candidate.name).join(", ")}.`,
  });
}
