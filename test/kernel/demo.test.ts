/** The README's demo on a machine with cgroup v2, without micromamba, and with only the packages that the demo installs. */
import { cp, mkdir, realpath, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { expect, it } from "vitest";
import { parse, stringify } from "yaml";
import { ensureBaseFilesystem } from "../../src/lab/base.ts";
import { writeFiles } from "../../src/lab/files.ts";
import { ADD_CLOCK_SPEED, useGuests } from "./support/guests.ts";

const guests = useGuests({
  workers: 0,
  memoryGib: 10,
  securityModule: "apparmor",
  // The guest reaches no package server, so a demo that needed more would fail. Node.js needs libatomic1.
  packages: ["runc", "mmdebstrap", "debian-archive-keyring", "apparmor", "libatomic1"],
  async copies({ project, lab }) {
    const [base, modules] = await Promise.all([
      ensureBaseFilesystem(() => {}),
      realpath(join(project, "node_modules")),
    ]);
    await rm(join(project, "node_modules"));
    await mkdir(join(project, "node_modules"));
    const node = join(lab.dir, "node");
    for (const path of ["bin/node", "bin/npm", "lib/node_modules/npm"])
      await cp(join(dirname(process.execPath), "..", path), join(node, path), {
        recursive: true,
        verbatimSymlinks: true,
      });
    // The demo's hosts mount a /proc of their own.
    const localLibrary = join(lab.dir, "local-lib");
    await writeFiles(localLibrary, {
      "clock-speed.sh": ADD_CLOCK_SPEED,
      "systemd/system/kubelet.service.d/guest.conf": "[Service]\nExecStartPre=/bin/sh /usr/local/lib/clock-speed.sh\n",
    });
    return {
      "opt/node": node,
      "root/hawser": project,
      "root/hawser/node_modules": modules,
      [`var/cache/hawser/${basename(base)}`]: base,
      [`var/cache/hawser/${basename(base)}/usr/local/lib`]: localLibrary,
    };
  },
});

const runInProject = (script: string) => guests.sh("cp-1", `export PATH=/opt/node/bin:$PATH; cd hawser; ${script}`);

/** Three hosts saturate one User-mode kernel, where a system call is slow. Controllers would lose their leases. */
async function relaxTimeouts() {
  await runInProject("scripts/setup.sh lab; node dist/cli.js lab up --hosts-only");
  const file = parse(await runInProject("cat .hawser-lab/cluster.yaml"));
  const withoutElection = { extraArgs: [{ name: "leader-elect", value: "false" }] };
  file.overrides.kubeadm.clusterConfiguration = { controllerManager: withoutElection, scheduler: withoutElection };
  Object.assign(file, {
    upgrade: { timeoutSeconds: 900 },
    ingress: { controller: "none" },
    metricsServer: { enabled: false },
  });
  await runInProject(`cat >.hawser-lab/cluster.yaml <<'END'\n${stringify(file)}END`);
}

it("ends with a pod fetching from a pod on another node", async () => {
  expect(await runInProject("stat -fc %T /sys/fs/cgroup; command -v micromamba chromium || true")).toBe("cgroup2fs");
  await relaxTimeouts();
  expect(await runInProject("scripts/demo.sh </dev/null")).toContain("Hello from the pod on w-1");
  expect(JSON.parse(await runInProject("cat .hawser-lab/lab.json")).source).toBe("upstream");
});

it("is removed by lab down, with its cgroups and links", async () => {
  await runInProject("node dist/cli.js lab down");
  expect(await runInProject("find /sys/fs/cgroup -name 'hawser-*'; ip -oneline link | grep hawser || true")).toBe("");
});
