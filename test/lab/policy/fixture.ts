import type { ChildProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { V1ContainerPort, V1Pod } from "@kubernetes/client-node";
import { observeMachine } from "../../../src/agent/rpc/handlers/machine.ts";
import { buildAssumedFacts } from "../../../src/blueprint/assumed-facts.ts";
import { compileBlueprint } from "../../../src/blueprint/compile.ts";
import { AGENT_ACCOUNTS } from "../../../src/blueprint/components/agent.ts";
import { DECLARED_ADDRESSES } from "../../../src/blueprint/node-info.ts";
import { WIREGUARD_UNIT } from "../../../src/blueprint/plugins/mesh/backends.ts";
import type { Blueprint, ClusterNode } from "../../../src/blueprint/types.ts";
import { requireValidSpec, validate } from "../../../src/blueprint/validate.ts";
import { ensureBaseFilesystem } from "../../../src/lab/base.ts";
import { extractDebianPackages } from "../../../src/lab/packages/sources.ts";
import type { PolicyObject } from "../../../src/policy/model.ts";
import { PATHS } from "../../../src/protocol/paths.ts";
import { type Family, getFamily } from "../../../src/util/address.ts";
import { getErrorMessage } from "../../../src/util/errors.ts";
import { waitFor } from "../../../src/util/wait.ts";
import { type ApiServer, ensureKubernetesBinaries, INNER, startApiServer, stopProcess } from "../support/api-server.ts";
import { createNamespace, FixtureNode, type NodeParts, runIp } from "./fixture-node.ts";
import { ensureHostRuntime } from "./host-runtime.ts";
import { Prober } from "./prober.ts";

export const PORTS = [80, 81, 8080];
export const POLICIES = "/apis/networking.k8s.io/v1/networkpolicies";

const getUnderlayAddresses = (host: number): string[] => [`192.0.2.${host}`, `2001:db8::${host}`];
export const RANGES = {
  4: { pods: "10.244.0.0/16", services: "10.96.0.0/12" },
  6: { pods: "fd00:244::/56", services: "fd00:96::/112" },
};

export interface FixtureOptions {
  /** The pods' families, the primary one first. The switch always carries both. */
  families?: Family[];
  /** More of the `network` section. */
  network?: Record<string, unknown>;
  /** A server that outlives the fixture, and serves one fixture at a time. */
  api?: ApiServer;
}

function buildBlueprint({ families = [4, 6], network }: FixtureOptions): Blueprint {
  const nodes = ["a", "b"].map((name, index) => {
    const internalAddress = families.map((family) => getUnderlayAddresses(11 + index)[family === 4 ? 0 : 1]);
    const roles = index === 0 ? ["control-plane", "worker"] : ["worker"];
    return { name, address: internalAddress[0], internalAddress, roles };
  });
  const podCidrs = families.map((family) => RANGES[family].pods);
  const serviceCidrs = families.map((family) => RANGES[family].services);
  const spec = requireValidSpec(
    validate(JSON.stringify({ name: "fixture", nodes, network: { podCidrs, serviceCidrs, ...network } })),
  );
  const facts = buildAssumedFacts(spec);
  for (const host of Object.values(facts.hosts)) host.lacksWireguard = observeMachine().lacksWireguard;
  return compileBlueprint(spec, facts);
}

/** Anything that sends and receives: a pod, a node, or a machine outside the cluster. IPv4 first. */
export interface Host {
  name: string;
  addresses: string[];
  holder: ChildProcess;
}

export interface PodOptions {
  /** False for a pod whose container has started before the kubelet has posted its address. */
  reportsStatus?: boolean;
  node: string;
  labels?: Record<string, string>;
  ports?: V1ContainerPort[];
  /** Asks host-local for these, to simulate the reuse of a freed address. */
  addresses?: string[];
}

/** Two dual-stack nodes and two outsiders on a switch inside the API server's namespace, which has no external route. */
export class PolicyFixture {
  readonly hosts = new Map<string, Host>();
  /** Further names that can be connected to, such as those of Services. */
  readonly aliases = new Map<string, string[]>();
  readonly prober = new Prober();
  private readonly nodes = new Map<string, FixtureNode>();
  private readonly teardowns = new Map<string, () => Promise<unknown>>();
  readonly api: ApiServer;
  readonly blueprint: Blueprint;
  private readonly directory: string;
  private readonly sharesApi: boolean;

  private constructor(api: ApiServer, blueprint: Blueprint, directory: string, sharesApi: boolean) {
    this.api = api;
    this.blueprint = blueprint;
    this.directory = directory;
    this.sharesApi = sharesApi;
  }

  static async start(options: FixtureOptions = {}): Promise<PolicyFixture> {
    const [base, debian, kubernetes, runtime] = await Promise.all([
      ensureBaseFilesystem(() => {}),
      extractDebianPackages(),
      ensureKubernetesBinaries(),
      ensureHostRuntime(),
    ]);
    const agent = fileURLToPath(new URL("../../../dist/agent.cjs", import.meta.url));
    const blueprint = buildBlueprint(options);
    const directory = await mkdtemp(join(tmpdir(), "hawser-fixture-"));
    const ranges = (options.families ?? [4, 6]).map((family) => RANGES[family].services);
    const api = options.api ?? (await startApiServer({ flags: [`--service-cluster-ip-range=${ranges}`] }));
    const fixture = new PolicyFixture(api, blueprint, directory, options.api !== undefined);
    try {
      await fixture.build({
        base,
        kubernetes,
        agent,
        runtime,
        plugins: join(debian.root, "usr/lib/cni"),
      });
    } catch (error) {
      await fixture.stop();
      throw error;
    }
    return fixture;
  }

  host(name: string): Host {
    return requireValue(this.hosts.get(name), name);
  }

  address(name: string, family: Family): string {
    const addresses = this.aliases.get(name) ?? this.host(name).addresses;
    return requireValue(
      addresses.find((address) => getFamily(address) === family),
      `IPv${family} address for ${name}`,
    );
  }

  node(name: string): FixtureNode {
    return requireValue(this.nodes.get(name), name);
  }

  async namespace(name: string, labels: Record<string, string> = {}): Promise<void> {
    await this.api.kube.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name, labels } });
  }

  /** Does what the scheduler and the kubelet would. `name` is "namespace/name". */
  async addPod(
    name: string,
    { node, labels, ports = [], addresses: requestedAddresses, reportsStatus = true }: PodOptions,
  ): Promise<Host> {
    const [namespace, pod] = name.split("/");
    const { metadata } = await this.api.kube.create<V1Pod>(`/api/v1/namespaces/${namespace}/pods`, {
      metadata: { name: pod, labels },
      spec: { nodeName: node, containers: [{ name: "main", image: "none", ports }] },
    });
    const holder = await createNamespace();
    const env = {
      CNI_CONTAINERID: randomUUID(),
      CNI_NETNS: `/proc/${holder.pid}/ns/net`,
      CNI_ARGS: `IgnoreUnknown=1;K8S_POD_NAMESPACE=${namespace};K8S_POD_NAME=${pod};K8S_POD_UID=${metadata?.uid}`,
    };
    const portMappings = ports.filter(({ hostPort }) => hostPort).map((port) => ({ ...port, protocol: "tcp" }));
    this.teardowns.set(name, () => this.node(node).cni("DEL", env, { portMappings }));
    await runIp(holder.pid, "link set lo up");
    // The bridge plugin can fail while another pod's link is being made. A kubelet tries again too.
    const fatal = (error: unknown): boolean => !getErrorMessage(error).includes("interrupted system call");
    const { ips } = await waitFor(`the sandbox of ${name}`, { timeoutSeconds: 30, fatal }, () =>
      this.node(node)
        .cni("ADD", env, { portMappings, ips: requestedAddresses })
        .catch(async (error: unknown) => {
          await this.teardowns.get(name)?.();
          throw error;
        }),
    );
    const addresses = ips.map(({ address }) => address.split("/")[0] ?? "");
    const status = { phase: "Running", podIP: addresses[0], podIPs: addresses.map((ip) => ({ ip })) };
    if (reportsStatus) await this.api.kube.patch(`${getPodPath(name)}/status`, { status });
    return this.join({ name, addresses, holder });
  }

  /** Ends the sandbox. The Pod object stays in the API until `removePod`. */
  async endSandbox(name: string): Promise<void> {
    await this.prober.call("leave", { name });
    await this.teardowns.get(name)?.();
    await stopProcess(this.host(name).holder);
    this.hosts.delete(name);
  }

  async removePod(name: string): Promise<void> {
    if (this.hosts.has(name)) await this.endSandbox(name);
    await this.api.kube.remove(getPodPath(name), { gracePeriodSeconds: 0 });
  }

  /** Makes these the only policies, but for the one by which barrier.ts tells when they hold. */
  async setPolicies(policies: PolicyObject[]): Promise<void> {
    const { kube } = this.api;
    const old = await kube.list<PolicyObject>(`${POLICIES}?fieldSelector=metadata.namespace!=barrier`);
    await Promise.all(old.map((policy) => kube.remove(`${getPoliciesPath(policy)}/${policy.metadata?.name}`)));
    await Promise.all(policies.map((policy) => kube.create(getPoliciesPath(policy), policy)));
  }

  async stop(): Promise<void> {
    await this.prober.stop();
    await Promise.all([...this.nodes.values()].map((node) => node.stop()));
    await Promise.all([...this.hosts.values()].map(({ holder }) => stopProcess(holder)));
    await (this.sharesApi ? this.resetSharedApi() : this.api.stop());
    await rm(this.directory, { recursive: true, force: true });
  }

  private async resetSharedApi(): Promise<void> {
    const { kube, namespacePid } = this.api;
    await this.setPolicies([]);
    await Promise.all([
      ...[...this.teardowns.keys()].map((name) => kube.remove(getPodPath(name), { gracePeriodSeconds: 0 })),
      kube.remove("/api/v1/nodes"),
      runIp(namespacePid, "link delete switch"),
    ]);
  }

  private async build(parts: NodeParts): Promise<void> {
    const { blueprint } = this;
    await runIp(this.api.namespacePid, "link add switch up type bridge", `address add ${INNER.address}/24 dev switch`);
    const agentObjects = blueprint.objects.filter(({ metadata }) => /^hawser.agent/.test(metadata.name));
    await Promise.all(agentObjects.map((object) => this.api.kube.apply(object)));
    await Promise.all([
      ...blueprint.nodes.map((node, index) => this.addNode(node, getUnderlayAddresses(11 + index), parts)),
      ...[100, 200].map(async (last) => {
        const host = {
          name: `outside-${last}`,
          addresses: getUnderlayAddresses(last),
          holder: await createNamespace(),
        };
        await this.attachToSwitch(host);
        // So that it can address pods, as a router in front of the cluster could.
        const routes = blueprint.nodes.flatMap(({ podCidrs, facts }) =>
          podCidrs.map((subnet, family) => `route add ${subnet} via ${facts.addresses[family]}`),
        );
        await runIp(host.holder.pid, ...routes);
      }),
    ]);
  }

  private async addNode({ name, facts, podCidrs }: ClusterNode, addresses: string[], parts: NodeParts): Promise<void> {
    const host = requireValue(this.blueprint.hosts[name], name);
    const node = await FixtureNode.create(join(this.directory, name), parts);
    this.nodes.set(name, node);
    await this.attachToSwitch({ name: `node:${name}`, addresses, holder: node.holder });
    await node.configure(host);
    await this.api.kube.create("/api/v1/nodes", {
      metadata: { name, annotations: { [DECLARED_ADDRESSES]: facts.addresses.join(",") } },
      spec: { podCIDRs: podCidrs },
      status: { addresses: facts.addresses.map((address) => ({ type: "InternalIP", address })) },
    });
    const { status } = await this.api.kube.create<{ status: { token: string } }>(
      `/api/v1/namespaces/kube-system/serviceaccounts/${AGENT_ACCOUNTS.worker}/token`,
      { spec: { expirationSeconds: 86_400, boundObjectRef: { apiVersion: "v1", kind: "Node", name } } },
    );
    const config = JSON.parse(readFileSync(node.path(PATHS.agentConfig), "utf8"));
    const { mesh, policy } = config.duties;
    const server = `https://${INNER.address}:${INNER.port}`;
    node.write(PATHS.agentConfig, JSON.stringify({ ...config, server, duties: { mesh, policy } }));
    node.write(PATHS.token, status.token);
    node.write(PATHS.ca, this.api.ca);
    node.write(PATHS.kubeletCredential, await this.api.kubeletCredential(name));
    if (host.units.includes(WIREGUARD_UNIT)) node.startUnit(WIREGUARD_UNIT);
    node.startAgent();
  }

  private async attachToSwitch(host: Host): Promise<void> {
    const { pid } = host.holder;
    await runIp(this.api.namespacePid, `link add to${pid} up master switch type veth peer eth0 netns ${pid}`);
    const [ipv4, ipv6] = host.addresses;
    await runIp(
      pid,
      ...["lo", "eth0"].map((link) => `link set ${link} up`),
      `address add ${ipv4}/24 dev eth0`,
      `address add ${ipv6}/64 dev eth0 nodad`,
      // To a gateway that forwards nothing: a Service's address only needs some route.
      `route add default via ${INNER.address}`,
      "route add default via 2001:db8::1",
    );
    await this.join(host);
  }

  private async join(host: Host): Promise<Host> {
    this.hosts.set(host.name, host);
    await this.prober.call("join", { name: host.name, pid: host.holder.pid, addresses: host.addresses, ports: PORTS });
    return host;
  }
}

export function getPodPath(name: string): string {
  return `/api/v1/namespaces/${name.replace("/", "/pods/")}`;
}

export function getPoliciesPath({ metadata }: PolicyObject): string {
  return `/apis/networking.k8s.io/v1/namespaces/${metadata?.namespace}/networkpolicies`;
}

function requireValue<T>(value: T | undefined, name: string): T {
  if (value === undefined) throw new Error(`the fixture has no ${name}`);
  return value;
}
