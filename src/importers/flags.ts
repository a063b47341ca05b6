/** Command-line flags of Kubernetes components. Some map to cluster.yaml fields; the rest pass through if possible. */
import { isDeepStrictEqual } from "node:util";
import { partition } from "es-toolkit";
import { isSecretName } from "../util/secret-names.ts";
import { convertCloudProvider, convertRanges } from "./common.ts";
import type { Draft } from "./draft.ts";
import { adaptFlagValue, type ComponentName, findFlagSkipReason } from "./flag-rules.ts";
import { SECRET } from "./secrets.ts";
import { Setting } from "./setting.ts";

type Converter = (draft: Draft, setting: Setting) => void;

const createFieldConverter =
  (read: Parameters<Draft["carryAll"]>[0], field: string): Converter =>
  (draft, setting) =>
    draft.carryAll(read, { [field]: setting });

const createPrefixConverter =
  (family: 4 | 6): Converter =>
  (draft, setting) => {
    draft.nodePrefix[family] = setting.number() ?? draft.nodePrefix[family];
  };

function convertProviderId({ scopedNodes: [node, otherNode] }: Draft, setting: Setting): void {
  if (node && !otherNode) node.providerId = setting.text();
  else setting.skip("the value identifies one host; set it as that node's providerId");
}

const FIELDS = new Map<string, Converter>([
  ["service-cluster-ip-range", (draft, setting) => convertRanges(draft, "network.serviceCidrs", setting)],
  ["cluster-cidr", (draft, setting) => convertRanges(draft, "network.podCidrs", setting)],
  [
    "node-cidr-mask-size",
    (draft, setting) => createPrefixConverter(Number(setting.text()) > 32 ? 6 : 4)(draft, setting),
  ],
  ["node-cidr-mask-size-ipv4", createPrefixConverter(4)],
  ["node-cidr-mask-size-ipv6", createPrefixConverter(6)],
  ["allocate-node-cidrs", (_, setting) => setting.flag() || setting.skip("Hawser allocates a pod subnet to each node")],
  ["service-node-port-range", createFieldConverter("text", "network.nodePortRange")],
  ["cluster-dns", createFieldConverter("text", "dns.address")],
  ["cluster-domain", createFieldConverter("text", "dns.domain")],
  ["cloud-provider", convertCloudProvider],
  ["max-pods", createFieldConverter("number", "overrides.kubelet.maxPods")],
  ["fail-swap-on", createFieldConverter("flag", "overrides.kubelet.failSwapOn")],
  ["provider-id", convertProviderId],
  ["proxy-mode", createFieldConverter("text", "network.kubeProxy")],
  ["metrics-bind-address", createFieldConverter("text", "overrides.kubeProxy.metricsBindAddress")],
  ["ipvs-scheduler", createFieldConverter("text", "overrides.kubeProxy.ipvs.scheduler")],
  ["ipvs-strict-arp", createFieldConverter("flag", "overrides.kubeProxy.ipvs.strictARP")],
]);

/** Each of `sources` is a mapping, a list of `name=value`, or a list of `{ name, value }`. */
export function convertFlags(draft: Draft, component: ComponentName, ...sources: Setting[]): void {
  convertFlagEntries(draft, component, sources.flatMap(parseFlags));
}

export function convertFlagEntries(
  draft: Draft,
  component: ComponentName,
  entries: (readonly [string, Setting])[],
): void {
  const byName = new Map<string, Setting[]>();
  for (const [name, setting] of entries) {
    if (component === "apiServer" && name.startsWith("oidc-") && !isSecretFlag(name)) {
      setting.accept();
      draft.oidcFlags.push([name, setting]);
      continue;
    }
    const repeats = byName.get(name) ?? [];
    repeats.push(setting);
    byName.set(name, repeats);
  }
  for (const [name, settings] of byName) {
    const converter = FIELDS.get(name);
    if (converter) for (const setting of settings) converter(draft, setting);
    else passFlagThrough(draft, component, name, settings);
  }
}

export function parseFlags(flags: Setting): [string, Setting][] {
  const normalizeName = (name: string): string => name.replace(/^-+/, "").replaceAll("_", "-");
  if (flags.tree.value instanceof Map) {
    return flags.entries().flatMap(([name, setting]) => {
      const repeats = Array.isArray(setting.tree.value) ? setting.items() : [setting];
      return repeats.map((repeat): [string, Setting] => [normalizeName(name), repeat]);
    });
  }
  return flags.items().flatMap((item): [string, Setting][] => {
    const { value, line } = item.tree;
    if (value instanceof Map) {
      // A note names the flag, not its index.
      const [name, setting] = [normalizeName(item.get("name").text() ?? ""), item.get("value")];
      setting.accept();
      return [[name, new Setting(setting.tree, [...flags.path, name], flags.origin)]];
    }
    // Kubespray pastes its items into a command line, so one item may hold several flags.
    return splitFlags(String(value)).flatMap((flag): [string, Setting][] => {
      const [, name, quotedText = "true"] = /^-{0,2}([a-z][\w-]{0,80})(?:[= ](.*))?$/s.exec(flag) ?? [];
      const text = quotedText.replace(/^(["'])(.*)\1$/s, "$2");
      if (!name) return item.skip("the flag is not in the form name=value") ?? [];
      item.accept();
      return [[normalizeName(name), new Setting({ value: text, line }, [...flags.path, name], flags.origin)]];
    });
  });
}

/** A quoted value may itself hold flags, as in `--kubelet-extra-args="--a --b"`. */
function splitFlags(text: string): string[] {
  const isSingleFlag = /^[\w-]+[= ]("[^"]*"|'[^']*')$/.test(text.trim());
  return (isSingleFlag ? [text] : text.split(/ (?=--[a-z])/)).map((flag) => flag.trim()).filter(Boolean);
}

/** An HTTP header, as in `manifest-url-header`, usually holds a credential. */
function isSecretFlag(name: string): boolean {
  return isSecretName(name) || name.endsWith("-header");
}

/** Control plane flags may repeat; kubelet flags are a mapping. */
function passFlagThrough(draft: Draft, component: ComponentName, name: string, settings: Setting[]): void {
  const accepted = settings.flatMap((setting) => {
    const text = isSecretFlag(name) ? setting.skip(SECRET) : setting.exactText();
    if (text === undefined) return [];
    const skipReason = findFlagSkipReason(draft, component, name, text);
    return skipReason ? (setting.skip(skipReason) ?? []) : { setting, value: adaptFlagValue(name, text, setting) };
  });
  const [first] = accepted;
  if (component === "kubelet") {
    for (const { setting, value } of accepted) draft.carry(`overrides.kubeletArgs.${name}`, setting, value);
  } else if (first) {
    const field = `overrides.kubeadm.clusterConfiguration.${component === "etcd" ? "etcd.local" : component}.extraArgs`;
    const args = accepted.map(({ value }) => ({ name, value }));
    const [previous, others] = partition(draft.list<{ name: string }>(field), (arg) => arg.name === name);
    if (previous.length > 0 && !isDeepStrictEqual(previous, args)) {
      first.setting.note("another server sets a different value; this one now applies to every control plane");
    }
    draft.assume({ [field]: [...others, ...args] });
  }
}
