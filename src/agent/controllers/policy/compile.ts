import { isDeepStrictEqual } from "node:util";
import { getRelayAddress, POLICY } from "../../../blueprint/plugins/mesh/policy-names.ts";
import { type Audience, Audiences, computeIsolations } from "../../../policy/grants.ts";
import { DIRECTIONS, type Pod, type Policy } from "../../../policy/model.ts";
import { PodIndex } from "../../../policy/pod-index.ts";
import type { PolicyState } from "../../../policy/semantics.ts";
import type { NodeInfo, PolicyConfig } from "../../../protocol/agent-config.ts";
import { cidrContains, getFamily, isCidr, parseCidr, rangesOverlap } from "../../../util/address.ts";
import { buildBaseChains } from "./base-chains.ts";
import { GrantChains } from "./grant-chains.ts";
import type { Placement } from "./placement.ts";
import { ADDRESS_TYPE } from "./syntax.ts";
import type { Table } from "./table.ts";

/**
 * The part of the table for some pods: sets, chains and, by name, its partition of the sets that the base chains use.
 */
class Part {
  readonly sets: Table["sets"] = new Map();
  readonly partitions = new Map<string, Map<string, string>>();
  readonly chains: Table["chains"];

  constructor(chains: Table["chains"] = new Map()) {
    this.chains = chains;
  }

  addElements(set: string, keys: string[], value = ""): void {
    for (const key of keys) {
      const name = `${set}${getFamily(key)}`;
      if (!this.partitions.get(name)?.set(key, value)) this.partitions.set(name, new Map([[key, value]]));
    }
  }
}

const listAddresses = (pods: readonly Pod[]): string[] => pods.flatMap((pod) => pod.addresses);

/**
 * A connection is checked in both directions on both of its nodes. A node whose agent is out of date then cannot
 * attribute a reused address to its previous owner, since the current owner's node checks it too.
 */
export class Compiler {
  private readonly relays = new WeakMap<NodeInfo, string[]>();
  /** Most of a large cluster is remote, and a change there seldom touches more than one namespace. */
  private remoteParts = new Map<string, { input: unknown; part: Part }>();
  private sharedInput: unknown;
  private readonly config: PolicyConfig;

  constructor(config: PolicyConfig) {
    this.config = config;
  }

  compileTable(state: PolicyState, { local, remote }: Placement, nodes: NodeInfo[]): Table {
    const localIndex = new PodIndex(local, state.namespaces);
    const clusterIndex = new PodIndex([...local, ...remote], state.namespaces);
    const localAddresses = listAddresses(local);
    const part = new Part(buildBaseChains(this.config));
    part.addElements(
      "self",
      localAddresses.map((address) => `${address} . ${address}`),
    );
    part.addElements(
      "relays",
      nodes.flatMap((node) => this.getRelayAddresses(node)),
    );
    // A local address that is not listed is dropped, so those that no policy isolates are listed too.
    for (const direction of DIRECTIONS) part.addElements(direction, localAddresses, "return");
    this.isolatePods(part, localIndex, new Audiences("all", clusterIndex), state.policies, () => true);
    return this.assembleTable([part, ...this.compileRemoteParts(state, localIndex, remote)]);
  }

  /** Of a remote pod's connections, this node sees those with its own pods, and those that it relays from outside. */
  private compileRemoteParts({ namespaces, policies }: PolicyState, localIndex: PodIndex, remote: Pod[]): Part[] {
    const sharedInput = [localIndex.pods, [...namespaces.values()]];
    const cachedParts = isDeepStrictEqual(sharedInput, this.sharedInput) ? this.remoteParts : undefined;
    this.sharedInput = sharedInput;
    this.remoteParts = new Map();

    const audiences = new Audiences("local", localIndex);
    const subnets = this.config.subnets.map(parseCidr);
    const includesLocalPeers = (audience: Audience): boolean =>
      !Array.isArray(audience) || audience.some((range) => subnets.some((subnet) => rangesOverlap(range, subnet)));
    const podsByNamespace = Map.groupBy(remote, (pod) => pod.namespace);
    return [...Map.groupBy(policies, (policy) => policy.namespace)].map(([name, policies]) => {
      const pods = podsByNamespace.get(name) ?? [];
      const [input, cached] = [[pods, policies], cachedParts?.get(name)];
      const part =
        cached && isDeepStrictEqual(cached.input, input)
          ? cached.part
          : this.isolatePods(new Part(), new PodIndex(pods, namespaces), audiences, policies, includesLocalPeers);
      this.remoteParts.set(name, { input, part });
      return part;
    });
  }

  private isolatePods(
    part: Part,
    subjects: PodIndex,
    audiences: Audiences,
    policies: readonly Policy[],
    isRelevantToEgress: (audience: Audience) => boolean,
  ): Part {
    for (const direction of DIRECTIONS) {
      const chains = new GrantChains(part, direction, this.config.podCidrs);
      for (const { pods, grants } of computeIsolations(subjects, audiences, policies, direction)) {
        const keys = listAddresses(pods);
        const relevant =
          direction === "egress"
            ? grants.map((grant) => ({ ...grant, audiences: grant.audiences.filter(isRelevantToEgress) }))
            : grants;
        part.addElements(
          direction,
          keys,
          chains.buildVerdict(relevant.filter(({ audiences }) => audiences.length > 0)),
        );
        if (grants.some(({ audiences }) => audiences.some((audience) => chains.allowsExternalClients(audience))))
          part.addElements("checked", keys);
      }
    }
    return part;
  }

  private getRelayAddresses(node: NodeInfo): string[] {
    const isPodSubnet = (subnet: string): boolean =>
      isCidr(subnet) && this.config.podCidrs.some((range) => cidrContains(range, subnet));
    const relays = this.relays.get(node) ?? node.podCidrs.filter(isPodSubnet).map(getRelayAddress);
    this.relays.set(node, relays);
    return relays;
  }

  private assembleTable(parts: Part[]): Table {
    const table: Table = { name: POLICY.table, sets: new Map(), chains: new Map() };
    for (const family of this.config.subnets.map(getFamily)) {
      const address = ADDRESS_TYPE[family];
      const verdicts = `${address} : verdict`;
      const pair = `${address} . ${address}`;
      const types = { egress: verdicts, ingress: verdicts, self: pair, relays: address, checked: address };
      for (const [kind, type] of Object.entries(types)) {
        const name = `${kind}${family}`;
        table.sets.set(name, { type, partitions: parts.flatMap(({ partitions }) => partitions.get(name) ?? []) });
      }
    }
    for (const { sets, chains } of parts) {
      for (const [name, set] of sets) table.sets.set(name, set);
      for (const [name, chain] of chains) table.chains.set(name, chain);
    }
    return table;
  }
}
