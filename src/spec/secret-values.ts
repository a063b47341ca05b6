import { cloneDeepWith } from "es-toolkit";
import { isCredentialName } from "../util/secret-names.ts";
import type { Spec } from "./schema.ts";

/** Whether one of a chart's values is named like a secret. A heuristic: the chart may use `key` for something else. */
export function isSecretValue(key: unknown, value: unknown): boolean {
  return Boolean(value) && ["string", "number"].includes(typeof value) && isCredentialName(String(key));
}

/** For display. A value that is redacted here appears in none of the objects that a chart renders. */
export function withoutSecretValues(spec: Spec): Spec {
  const redactSecrets = <T>(tree: T): T =>
    cloneDeepWith(tree, (value, key) => (isSecretValue(key, value) ? "<secret from cluster.yaml>" : undefined));
  const { addons, network } = spec;
  return {
    ...spec,
    addons: addons.map((addon) => ({ ...addon, values: redactSecrets(addon.values) })),
    network: { ...network, cilium: redactSecrets(network.cilium) },
  };
}
