import type { Spec } from "../../spec/index.ts";
import type { Family } from "../../util/address.ts";
import type { RunOptions } from "../../util/events.ts";
import { type Answer, buildAnswer } from "./answer.ts";
import { loadClusterInventory } from "./inventory.ts";
import { parseQuestion } from "./question.ts";

/** A Hawser-managed cluster, over SSH; any cluster, by its kubeconfig; or manifests: a directory, a file or `-`. */
export type WhySource = { spec: Spec } | { kubeconfig: string } | { manifests: string };

export interface WhyOptions extends RunOptions {
  /** The default namespace for names and manifests. */
  namespace?: string;
  family?: Family;
}

/**
 * Says whether NetworkPolicy allows a connection, and by which policy.
 *
 * @example
 * const { allowed } = await why({ manifests: "deploy" }, "shop/web", "shop/db", "5432");
 */
export async function why(
  source: WhySource,
  from: string,
  to: string,
  port: string | number,
  options: WhyOptions = {},
): Promise<Answer> {
  const { namespace, family } = options;
  const question = parseQuestion(from, to, String(port), namespace);
  if ("manifests" in source) {
    const { loadInputInventory, loadManifestInventory } = await import("./manifests.ts");
    const { manifests } = source;
    const inventory =
      manifests === "-" ? await loadInputInventory(namespace) : loadManifestInventory(manifests, namespace);
    return buildAnswer(inventory, question, { family });
  }
  if ("kubeconfig" in source) {
    const { loadKubeClient } = await import("../../kube/kubeconfig.ts");
    const kube = await loadKubeClient(source.kubeconfig, options.signal);
    return buildAnswer(await loadClusterInventory(kube, question), question, { family });
  }
  const { spec } = source;
  const [{ withApi }, { getPlugin }] = await Promise.all([
    import("../api.ts"),
    import("../../blueprint/plugins/index.ts"),
  ]);
  const { hostSource, enforcesPolicy } = getPlugin(spec).traits(spec);
  const inventory = await withApi(spec, options, (kube) => loadClusterInventory(kube, question));
  if (!enforcesPolicy) inventory.notes.push("This cluster's network enforces no NetworkPolicy, so all traffic passes.");
  return buildAnswer(inventory, question, { family, hostSource });
}
