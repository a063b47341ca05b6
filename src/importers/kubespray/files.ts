import { dirname, join } from "node:path";
import { LIMITS } from "../../spec/limits.ts";
import { type Tree, UnreadableError } from "../../spec/read/tree.ts";
import { UsageError } from "../../util/errors.ts";
import type { Draft } from "../draft.ts";
import { detectOtherKind } from "../kinds.ts";
import {
  createWrongKindError,
  isDirectory,
  listEntryNames,
  parseMapping,
  readSource,
  type Source,
  withSourceLocation,
} from "../source.ts";
import { readIni } from "./ini.ts";
import { type Group, Inventory } from "./inventory.ts";

const NOT_AN_INVENTORY =
  /\.(md|txt|rst|cfg|orig|bak|retry|swp|sh|py|pyc|tf|tfvars|j2|tpl|example|sample|zip|gz|png|jpg|pdf)$|~$/i;
const EXTENSIONS = ["", ".yml", ".yaml", ".json"];
const OLD_NAMES = { kube_control_plane: "kube-master", kube_node: "kube-node", calico_rr: "calico-rr" };

/** Reads inventories, as `ansible -i A -i B` would, and the group_vars and host_vars beside them. */
export async function readInventory(paths: string[], draft: Draft): Promise<Inventory> {
  const inventory = new Inventory();
  const sources: Source[] = [];
  for (const path of paths) sources.push(isDirectory(path) ? await findInventorySource(path) : await readSource(path));
  const [first = { file: "", text: "" }] = sources;
  if (!sources.some(({ text }) => hasRoleGroups(text)) || first.text.startsWith("#!")) {
    const fix = "Name the inventory or its directory. For a dynamic one, save `ansible-inventory --list`.";
    throw createWrongKindError(first, "kubespray", "no group kube_control_plane or kube_node was found", fix);
  }
  for (const source of sources) readHosts(source, inventory, draft);
  try {
    addKubesprayGroups(inventory);
  } catch (error) {
    throw withSourceLocation(error, first.file);
  }
  const directories = paths.filter((path) => path !== "-").map((path) => (isDirectory(path) ? path : dirname(path)));
  for (const directory of new Set(directories)) {
    await readVariables(join(directory, "group_vars"), inventory.groups, inventory, draft);
    await readVariables(join(directory, "host_vars"), inventory.hosts, inventory, draft);
  }
  return inventory;
}

/** A directory often has the sample inventory beside the real one, so two are never merged implicitly. */
async function findInventorySource(directory: string): Promise<Source> {
  const files = listEntryNames(directory).filter(
    (name) => !NOT_AN_INVENTORY.test(name) && !isDirectory(join(directory, name)),
  );
  const sources = await Promise.allSettled(files.map((name) => readSource(join(directory, name))));
  const readableSources = sources.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
  const withRoles = readableSources.filter(({ text }) => hasRoleGroups(text) && !/^- +(name|hosts):/m.test(text));
  const [only, second] = withRoles.length > 1 ? withRoles.filter(hasHosts) : withRoles;
  if (only && !second) return only;
  if (withRoles.length > 1) {
    const message = `${directory} contains several inventories: ${withRoles.map(({ file }) => file).join(", ")}`;
    throw new UsageError(message, { fix: "Name the one that you use, or several to merge them." });
  }
  const otherKindSource = readableSources.find(({ text }) => detectOtherKind(text, "kubespray"));
  if (otherKindSource) return otherKindSource;
  throw new UsageError(`${directory} contains no Kubespray inventory`, {
    fix: "Name the directory with hosts.yaml or inventory.ini.",
  });
}

function hasRoleGroups(text: string): boolean {
  return /\bkube[_-](control[_-]plane|master|node)(?![\w-])/.test(text.replace(/^[ \t]*[#;].*/gm, ""));
}

function hasHosts({ text, file }: Source): boolean {
  if (!isIni(text)) return true;
  const inventory = new Inventory();
  try {
    readIni({ text, file }, inventory);
  } catch (error) {
    throw withSourceLocation(error, file);
  }
  return inventory.hosts.size > 0;
}

/** By content, since inventories often have no extension. */
function isIni(text: string): boolean {
  return /^[ \t]{0,80}\[[ \t]{0,80}[\w.-]+(:\w+)?[ \t]*\][ \t]*([#;].*)?$/m.test(text);
}

function readHosts(source: Source, inventory: Inventory, draft: Draft): void {
  try {
    if (isIni(source.text)) readIni(source, inventory);
    const groups = isIni(source.text) ? [] : parseMapping(source, "kubespray", draft).value;
    for (const [name, tree] of groups) readGroup(inventory.group(name), tree, source.file, inventory, draft);
  } catch (error) {
    throw withSourceLocation(error, source.file);
  }
}

function readGroup(group: Group, tree: Tree, file: string, inventory: Inventory, draft: Draft): void {
  for (const [key, section] of toEntries(tree)) {
    // `ansible-inventory --list` lists host variables separately.
    if (group.name === "_meta") {
      if (key !== "hostvars") continue;
      readGroup(inventory.group("all"), { value: new Map([["hosts", section]]) }, file, inventory, draft);
    } else if (key === "vars") inventory.addLayer(group.inline, { file, values: toEntries(section) });
    else if (key === "hosts") {
      for (const [pattern, host] of toEntries(section)) {
        inventory.addHosts(group, pattern, { file, values: toEntries(host) }, host.line);
      }
    } else if (key === "children") {
      for (const [name, child] of toEntries(section)) {
        inventory.addChild(group, inventory.group(name));
        readGroup(inventory.group(name), child, file, inventory, draft);
      }
    } else {
      const message = "ignored, as Ansible does: a group contains only hosts, children and vars; check its indentation";
      draft.notes.push({ importance: "high", setting: `${group.name}.${key}`, file, line: section.line, message });
    }
  }
}

/** A name, or a list of names, is treated as entries with null values. */
function toEntries({ value, line }: Tree): Map<string, Tree> {
  if (value instanceof Map) return value;
  const names = Array.isArray(value) ? value : value === null || value === "" ? [] : [{ value, line }];
  if (names.some((name) => typeof name.value !== "string" || /[\s=]/.test(name.value))) {
    throw new UnreadableError(
      "a mapping was expected here",
      "Put a colon after each name, and check the indentation.",
      line,
    );
  }
  return new Map(names.map((name) => [String(name.value), { value: null, line: name.line }]));
}

/** Kubespray maps the old group names to the new when it starts, and derives k8s_cluster itself. */
function addKubesprayGroups(inventory: Inventory): void {
  const isOld = Object.values(OLD_NAMES).some((name) => inventory.groups.has(name));
  const clusters = isOld ? ["k8s_cluster", "k8s-cluster"] : ["k8s_cluster"];
  for (const host of inventory.hosts.values()) {
    const names = new Set(inventory.listGroups(host).map(({ name }) => name));
    const roles = Object.entries(OLD_NAMES).filter(([name, old]) => names.has(name) || names.has(old));
    const added = roles.length > 0 ? [...roles.map(([name]) => name), ...clusters] : [];
    for (const name of added) host.parents.add(inventory.group(name));
  }
}

async function readVariables(
  directory: string,
  owners: Map<string, Group>,
  inventory: Inventory,
  draft: Draft,
): Promise<void> {
  const unmatchedNames = new Set(
    listEntryNames(directory).filter((name) => !NOT_AN_INVENTORY.test(name) || owners.has(name)),
  );
  for (const owner of owners.values()) {
    // Ansible takes the first of these that exists, and no other.
    const name = EXTENSIONS.map((extension) => owner.name + extension).find((candidate) =>
      unmatchedNames.delete(candidate),
    );
    for (const file of name ? listVariableFiles(join(directory, name)) : []) {
      const source = await readSource(file);
      if (source.text.startsWith("$ANSIBLE_VAULT")) {
        draft.notes.push({
          importance: "high",
          setting: "",
          file,
          message: "not read: the file is encrypted with Ansible Vault",
        });
      } else inventory.addLayer(owner.fromFiles, { file, values: parseMapping(source, "kubespray", draft).value });
    }
  }
  for (const name of unmatchedNames) {
    const message = "not read, as Ansible would not: no host or group has this name, or another file takes precedence";
    draft.notes.push({ importance: "high", setting: "", file: join(directory, name), message });
  }
}

function listVariableFiles(path: string, depth = 0): string[] {
  if (!isDirectory(path)) return [path];
  const names =
    depth > LIMITS.depth / 4 ? [] : listEntryNames(path).filter((name) => /^[^.]*[^.~]$|\.(ya?ml|json)$/.test(name));
  return names.flatMap((name) => listVariableFiles(join(path, name), depth + 1));
}
