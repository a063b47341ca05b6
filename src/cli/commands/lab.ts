import { type Command, Option } from "commander";
import { DEFAULT_DIR, PACKAGED_KUBERNETES } from "../../lab/defaults.ts";
import type { Lab, LabOptions } from "../../lab/index.ts";
import { createInterruptSignal } from "../interrupt.ts";
import { loadSpecFromOptions } from "../load-spec.ts";
import { createJsonOption, type JsonOptions, parseCount } from "../options.ts";
import { printNote, printResult } from "../output.ts";

interface DirectoryOptions {
  dir: string;
}

export function register(program: Command): void {
  const lab = program.command("lab").description("real hosts on this machine, to try Hawser on");
  const addSubcommand = (name: string, description: string): Command =>
    lab.command(name).description(description).option("--dir <dir>", "the lab's directory", DEFAULT_DIR);

  addSubcommand("up", "boot the hosts and install a cluster on them")
    .option("--control-planes <count>", "how many control planes (default: 1)", parseCount)
    .option("--workers <count>", "how many workers (default: 2)", parseCount)
    .option(
      "--kubernetes <version>",
      `the Kubernetes version (default: ${PACKAGED_KUBERNETES} from packages, else as for a new cluster)`,
    )
    .option("--bundle <file>", "install from this archive of `hawser bundle`")
    .addOption(
      new Option(
        "--source <source>",
        "the source of binaries and images (default: packages, given micromamba)",
      ).choices(["packages", "upstream"]),
    )
    .option("--hosts-only", "boot the hosts and write cluster.yaml, but install nothing")
    .addOption(createJsonOption())
    .action(runLabUp);

  addSubcommand("down", "remove the lab, even after a crash").action(async ({ dir }: DirectoryOptions) => {
    const { labDown } = await import("../../lab/index.ts");
    printNote((await labDown(dir)) ? "The lab is gone." : `There is no lab in ${dir}.`);
  });

  addSubcommand("stop", "cut a host's power")
    .argument("<host>")
    .action(async (host: string, { dir }: DirectoryOptions) => {
      const { openLab, stopHost } = await import("../../lab/index.ts");
      await stopHost(await openLab(dir), host);
    });

  addSubcommand("start", "boot a stopped host")
    .argument("<host>")
    .action(async (host: string, { dir }: DirectoryOptions) => {
      const { openLab, startHost } = await import("../../lab/index.ts");
      await startHost(await openLab(dir), host);
    });

  addSubcommand("exec", "run a command as root on a host")
    .usage("[options] <host> -- <command...>")
    .argument("<host>")
    .argument("<command...>")
    .action(async (host: string, command: string[], { dir }: DirectoryOptions) => {
      const { attachToHost, openLab } = await import("../../lab/index.ts");
      process.exitCode = await attachToHost(await openLab(dir), host, command);
    });
}

async function runLabUp(options: LabOptions & JsonOptions & { hostsOnly?: boolean }): Promise<void> {
  // Host files and images are created with this umask, and must be readable by the hosts' unprivileged users.
  process.umask(0o022);
  const { labUp } = await import("../../lab/index.ts");
  const lab = await labUp({ ...options, report: printNote });
  if (!options.hostsOnly) await installCluster(lab);
  const kubeconfig = options.hostsOnly ? undefined : lab.kubeconfig;
  const files = [`Cluster file: ${lab.clusterFile}`, ...(kubeconfig ? [`Kubeconfig:   ${kubeconfig}`] : [])];
  const result = { hosts: lab.hosts, clusterFile: lab.clusterFile, kubeconfig };
  printResult(options, result, () => [...formatHostLines(lab), ...files].join("\n"));
}

async function installCluster(lab: Lab): Promise<void> {
  const [spec, cluster, { kubeconfig, writeKubeconfig }, { withProgress }, labs] = await Promise.all([
    loadSpecFromOptions({ file: lab.clusterFile }),
    import("../../operations/up.ts"),
    import("../../operations/kubeconfig.ts"),
    import("../progress.ts"),
    import("../../lab/index.ts"),
  ]);
  const signal = createInterruptSignal();
  await withProgress((onEvent) => cluster.up(spec, { signal, onEvent }));
  writeKubeconfig(lab.kubeconfig, spec, await kubeconfig(spec, { signal }));
  // The hosts cannot reach a registry, so import an image for test pods.
  await labs.importImage(lab, spec.artifacts.images.probe ?? labs.BUSYBOX_IMAGE);
}

function formatHostLines(lab: Lab): string[] {
  return lab.hosts.map((host) => `${host.name.padEnd(5)} ${host.ipv4.padEnd(15)} ${host.role}`);
}
