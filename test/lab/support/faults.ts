import { setTimeout as sleep } from "node:timers/promises";
import type { ResultPromise } from "execa";
import { execOnHost, startHost, stopHost } from "../../../src/lab/index.ts";
import type { TestCluster } from "./cluster.ts";

export interface FaultContext {
  cluster: TestCluster;
  host: string;
  cli: ResultPromise;
}

/** `inject` applies the fault, and returns a function that removes it. */
interface Fault {
  isControlPlaneOnly?: boolean;
  /** Injected when the run starts, since it affects only one phase. */
  isImmediate?: boolean;
  setUp?(context: Omit<FaultContext, "cli">): Promise<unknown>;
  inject(context: FaultContext): Promise<() => Promise<unknown>>;
  /** Once the run has ended. */
  cleanUp?(context: FaultContext): Promise<unknown>;
}

const STATE = "/var/lib/hawser";
const noop = async () => {};

export const FAULTS: Record<string, Fault> = {
  "kill the CLI": {
    async inject({ cli }) {
      cli.kill("SIGKILL");
      return noop;
    },
  },
  "interrupt the CLI": {
    async inject({ cli }) {
      cli.kill("SIGINT");
      return noop;
    },
  },
  "cut SSH": {
    async inject({ cluster, host }) {
      await cluster.sh(host, "pkill -KILL sshd-session || true");
      return noop;
    },
  },
  "stop a host": {
    async inject({ cluster, host }) {
      await stopHost(cluster.lab, host);
      return () => startHost(cluster.lab, host);
    },
  },
  // Lab hosts share this machine's disk, so Hawser's state gets a small one of its own for the round.
  "fill a disk": {
    setUp: ({ cluster, host }) =>
      cluster.sh(
        host,
        `mkdir -p ${STATE} /run/disk; mount -t tmpfs -o size=700m,mode=700 none /run/disk
        cp -a ${STATE}/. /run/disk; mount --bind /run/disk ${STATE}`,
      ),
    async inject({ cluster, host }) {
      await cluster.sh(host, "cat /dev/zero >/run/disk/filler 2>/dev/null || true");
      return () => cluster.sh(host, "rm -f /run/disk/filler");
    },
    cleanUp: ({ cluster, host }) =>
      cluster.sh(
        host,
        `umount -l ${STATE}; find ${STATE} -mindepth 1 -delete; cp -a /run/disk/. ${STATE}; umount -l /run/disk
        rmdir ${STATE} 2>/dev/null || true`,
      ),
  },
  "partition a control plane": {
    isControlPlaneOnly: true,
    async inject({ cluster, host }) {
      const others = cluster.lab.hosts.flatMap(({ name, ipv4 }) => (name === host ? [] : [ipv4])).join(",");
      const formatChain = (hook: string, end: string) =>
        `chain ${hook} { type filter hook ${hook} priority -400; ip ${end} { ${others} } drop; };`;
      await cluster.sh(
        host,
        `nft 'table ip partition { ${formatChain("prerouting", "saddr")} ${formatChain("postrouting", "daddr")} }'`,
      );
      return () => cluster.sh(host, "nft destroy table ip partition");
    },
  },
  "corrupt a download": {
    isImmediate: true,
    async inject({ cluster, host }) {
      const script = `until [ -e /run/enough ]; do for part in ${STATE}/cache/*.part; do
        [ ! -s "$part" ] || echo damage | dd of="$part" conv=notrunc,nocreat status=none; done; sleep 0.02; done; rm /run/enough`;
      const corruption = execOnHost(cluster.lab, host, ["sh", "-c", script], { reject: false });
      await sleep(5000);
      return async () => {
        await cluster.sh(host, "touch /run/enough");
        await corruption;
      };
    },
  },
};
