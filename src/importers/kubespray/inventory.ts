import { LIMITS } from "../../spec/limits.ts";
import { quoteValue } from "../../spec/problem.ts";
import { type Tree, UnreadableError } from "../../spec/read/tree.ts";
import { expandHosts } from "./patterns.ts";

/** Variables from one section or file. */
export interface Layer {
  file: string;
  values: Map<string, Tree>;
}

interface VariableScope {
  name: string;
  /** From the inventory itself, and from group_vars or host_vars. In each, later layers win. */
  inline: Layer[];
  fromFiles: Layer[];
  parents: Set<Group>;
}

export type Group = VariableScope;
export interface InventoryHost extends VariableScope {
  file: string;
  line: number | undefined;
}

/** Ranges multiply, so hosts are counted each time that they are named. */
const MAX_HOST_REFERENCES = LIMITS.nodes * 20;

/** Hosts, groups and variables as Ansible models them. */
export class Inventory {
  readonly hosts = new Map<string, InventoryHost>();
  readonly groups = new Map<string, Group>();
  /** Every layer, so that unused variables can be listed. */
  readonly layers: Layer[] = [];
  readonly #lineages = new Map<Group, { depth: number; groups: Set<Group> }>();
  #hostReferenceCount = 0;

  group(name: string): Group {
    const group = this.groups.get(name) ?? { name, inline: [], fromFiles: [], parents: new Set() };
    this.groups.set(name, group);
    return group;
  }

  addChild(parent: Group, child: Group): void {
    child.parents.add(parent);
    this.#lineages.clear();
  }

  addLayer(list: Layer[], layer: Layer): void {
    if (layer.values.size === 0) return;
    list.push(layer);
    this.layers.push(layer);
  }

  addHosts(group: Group, pattern: string, layer: Layer, line: number | undefined): void {
    const { names, port } = expandHosts(pattern, line);
    const values = port ? new Map([["ansible_port", { value: port, line }], ...layer.values]) : layer.values;
    const shared: Layer[] = [];
    this.addLayer(shared, { file: layer.file, values });
    for (const name of names) {
      const host = this.hosts.get(name) ?? {
        name,
        file: layer.file,
        line,
        inline: [],
        fromFiles: [],
        parents: new Set(),
      };
      this.hosts.set(name, host);
      host.parents.add(group);
      host.inline.push(...shared);
    }
    this.#hostReferenceCount += names.length;
    if (this.#hostReferenceCount > MAX_HOST_REFERENCES || this.hosts.size > LIMITS.nodes) {
      const message = `the inventory has more than ${LIMITS.nodes} hosts, or names them over ${MAX_HOST_REFERENCES} times`;
      throw new UnreadableError(message, "Check its ranges, and keep other machines in another file.", line);
    }
  }

  /** Every group that contains `host`, lowest precedence first: by depth, then priority, then name. */
  listGroups(host: InventoryHost): Group[] {
    const groups = new Set([
      this.group("all"),
      ...[...host.parents].flatMap((group) => [...this.#getLineage(group).groups]),
    ]);
    const getPriority = (group: Group): number =>
      Number(group.inline.findLast(({ values }) => values.has(PRIORITY))?.values.get(PRIORITY)?.value ?? 1);
    const getDepth = (group: Group): number => this.#getLineage(group).depth;
    return [...groups].sort(
      (a, b) => getDepth(a) - getDepth(b) || getPriority(a) - getPriority(b) || (a.name < b.name ? -1 : 1),
    );
  }

  /** The host's variables in Ansible's order of precedence, the highest last. */
  listLayers(host: InventoryHost): Layer[] {
    const groups = this.listGroups(host);
    const groupLayers = [...groups.flatMap(({ inline }) => inline), ...groups.flatMap(({ fromFiles }) => fromFiles)];
    return [...groupLayers, ...host.inline, ...host.fromFiles];
  }

  #getLineage(group: Group, recursionDepth = 0): { depth: number; groups: Set<Group> } {
    const cached = this.#lineages.get(group);
    if (cached) return cached;
    const parentLineages =
      recursionDepth > LIMITS.depth
        ? []
        : [...group.parents].map((parent) => this.#getLineage(parent, recursionDepth + 1));
    const depth = parentLineages.reduce(
      (maxDepth, parent) => Math.max(maxDepth, parent.depth + 1),
      group.name === "all" ? 0 : 1,
    );
    if (Math.max(recursionDepth, depth) > LIMITS.depth) {
      const message = `the group ${quoteValue(group.name)} is its own child, or nested more than ${LIMITS.depth} deep`;
      throw new UnreadableError(message, "Check the lists of children.");
    }
    const lineage = { depth, groups: new Set([group, ...parentLineages.flatMap(({ groups }) => [...groups])]) };
    this.#lineages.set(group, lineage);
    return lineage;
  }
}

export const PRIORITY = "ansible_group_priority";
