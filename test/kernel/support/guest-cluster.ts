/** Lets a test that was written for the lab's containers run on hosts with a kernel of their own. */
import { beforeAll } from "vitest";
import type { ExecOptions, Execution } from "../../../src/lab/exec.ts";
import { getHostByName, type LabOptions, stopHost } from "../../../src/lab/index.ts";
import { TestCluster, useHosts } from "../../lab/support/cluster.ts";
import { bootGuest, createGuest, execOnGuest, type GuestSettings, killGuest, waitForBoot } from "./guests.ts";
import { ensureKernelImage } from "./kernel-image.ts";

const SETTINGS: GuestSettings = { memoryGib: 4, securityModule: "none" };

const quoteWord = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;

class GuestCluster extends TestCluster {
  override exec(host: string, command: readonly string[], options?: ExecOptions): Execution {
    if (!this.listNodes().includes(host)) return super.exec(host, command, options);
    return execOnGuest(this.lab, host, `exec ${command.map(quoteWord).join(" ")}`, options);
  }

  override async cyclePower(name: string) {
    const host = getHostByName(this.lab, name);
    await killGuest(this.lab, host);
    await bootGuest(this.lab, host, await ensureKernelImage(), SETTINGS);
    await waitForBoot(this.lab, name);
  }
}

/** As `useHosts`, but the hosts in cluster.yaml are guests, and the file has no `overrides`. */
export function useGuestHosts(options: LabOptions): TestCluster {
  const cluster = useHosts(options, new GuestCluster());
  beforeAll(async () => {
    const { lab } = cluster;
    const kernel = await ensureKernelImage();
    for (const name of cluster.listNodes()) {
      await stopHost(lab, name);
      await createGuest(lab, getHostByName(lab, name), kernel, SETTINGS);
    }
    await Promise.all(cluster.listNodes().map((name) => waitForBoot(lab, name)));
    cluster.edit((file) => delete file.overrides);
  }, 3_600_000);
  return cluster;
}
