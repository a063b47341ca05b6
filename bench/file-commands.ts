import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { findWorstGrowth, library, type Timings, timeCliAndLibrary } from "./both-ways.ts";
import type { Measurement } from "./measure.ts";
import { buildClusterFile, getNodeAddress } from "./render.ts";

const PODS = "10.128.0.0/9";

/** The commands that contact nothing, for 6 and for 5,000 nodes, and for as many workloads with a policy each. */
export default async function benchmarkFileCommands(): Promise<Measurement> {
  const [small, large] = [await timeCommands(6), await timeCommands(5000)];
  return { ...findWorstGrowth(small, large), unit: "s", small, large };
}

async function timeCommands(size: number): Promise<Timings> {
  const cwd = await mkdtemp(join(tmpdir(), "hawser-bench-"));
  const resolvePath = (name: string): string => join(cwd, name);
  const indexes = Array.from({ length: size }, (_, n) => n);
  const loadSpec = (): ReturnType<typeof library.loadSpec> => library.loadSpec(resolvePath("cluster.yaml"));
  const formatHosts = (hostIndexes: number[]): string =>
    hostIndexes.map((n) => `node-${n} ansible_host=${getNodeAddress(n)}\n`).join("");
  const workers = indexes.slice(1).map(getNodeAddress).join();
  try {
    await writeFile(resolvePath("cluster.yaml"), buildClusterFile(size));
    await writeFile(
      resolvePath("hosts.ini"),
      `[kube_control_plane]\n${formatHosts([0])}[kube_node]\n${formatHosts(indexes.slice(1))}[all:vars]\nkube_pods_subnet=${PODS}\nkube_service_addresses=10.96.0.0/16\n`,
    );
    await writeFile(resolvePath("apps.yaml"), indexes.flatMap(buildAppManifests).join("\n---\n"));
    return await timeCliAndLibrary(
      {
        init: [
          ["init", "-f", "new.yaml", "--control-plane", getNodeAddress(0), "--worker", workers, "--pod-cidr", PODS],
        ],
        import: [
          ["import", "kubespray", "hosts.ini"],
          () => library.importCluster("kubespray", resolvePath("hosts.ini")),
        ],
        validate: [["validate"], async () => library.validate(await readFile(resolvePath("cluster.yaml"), "utf8"))],
        render: [["render"], async () => library.render(await loadSpec())],
        firewall: [
          ["firewall", "--nft", "node-0"],
          async () => library.firewallRules(await loadSpec()).rulesetOf("node-0"),
        ],
        why: [
          ["why", "--manifests", "apps.yaml", "default/app-1", "default/app-0", "80"],
          () => library.why({ manifests: resolvePath("apps.yaml") }, "default/app-1", "default/app-0", 80),
        ],
        explain: [["explain", "network.mtu"]],
        schema: [["schema"]],
        completion: [["completion", "bash"]],
      },
      { cwd },
    );
  } finally {
    await rm(cwd, { recursive: true });
  }
}

/** A pod that admits only the next one. */
function buildAppManifests(n: number): string[] {
  const formatSelector = (n: number): string => `podSelector: { matchLabels: { app: app-${n} } }`;
  return [
    `apiVersion: v1\nkind: Pod\nmetadata: { name: app-${n}, labels: { app: app-${n} } }\nspec: { containers: [{ name: main }] }`,
    `apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: { name: app-${n} }\nspec: { ${formatSelector(n)}, ingress: [{ from: [{ ${formatSelector(n + 1)} }] }] }`,
  ];
}
