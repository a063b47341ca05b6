import type { Draft } from "../draft.ts";
import { getRawText, type Manifest } from "../manifests.ts";
import type { Setting } from "../setting.ts";

const PLUGINS = ["canal", "cilium", "calico", "flannel"];
const INSTALLER_KINDS = ["ClusterResourceSet", "HelmChartProxy"];

/** Cluster API installs no plugin, but a cluster's `cni` label, an add-on object or a rule's description often names one. */
export function inferPlugin(draft: Draft, rules: Setting, cluster: Manifest | undefined, all: Manifest[]): void {
  const label = cluster?.root.get("metadata", "labels", "cni");
  const hints: [Setting, string, string[]][] = [
    ...(label ? [[label, "this label mentions", [getRawText(label)]] as [Setting, string, string[]]] : []),
    ...all
      .filter(({ kind }) => INSTALLER_KINDS.includes(kind))
      .map(({ root, name }): [Setting, string, string[]] => [
        root,
        "this object mentions",
        [name, getRawText(root, "spec", "chartName"), getRawText(root, "spec", "repoURL")],
      ]),
    [rules, "these rules mention", rules.items().map((rule) => getRawText(rule, "description"))],
  ];
  for (const [setting, subject, texts] of hints) {
    const [plugin, other] = PLUGINS.filter((name) => texts.some((text) => text.toLowerCase().includes(name)));
    if (!plugin || other) continue;
    draft.assume({ "network.plugin": plugin });
    setting.note(`the manifest names no plugin, but ${subject} ${plugin}, so network.plugin is ${plugin}`, "high");
    return;
  }
  draft.note(
    "The manifest names no network plugin, so the cluster gets the built-in mesh; see network.plugin.",
    "high",
  );
}
