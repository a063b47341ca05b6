/** Detectable errors in settings that are passed through without a schema. */

import { get } from "es-toolkit/compat";
import { isSecretReference, listSecretReferences } from "../override-secrets.ts";
import type { Issue, Path } from "../problem.ts";
import type { Spec } from "../schema.ts";
import { isSecretValue } from "../secret-values.ts";
import { CRI, getValueAt, listLeaves } from "./overrides.ts";
import type { Rule } from "./rule.ts";

/** Only a warning, since a chart may give such a key another meaning. */
function* checkSecretValues({ addons, network }: Spec): Iterable<Issue> {
  const valueSources: [unknown, Path, string][] = [
    ...addons.map(({ values }, index): [unknown, Path, string] => [
      values,
      ["addons", index, "values"],
      "Move it to a file, and name that in valuesFiles.",
    ]),
    [
      network.cilium?.values,
      ["network", "cilium", "values"],
      "Put it in a Secret, and give the chart that Secret's name.",
    ],
  ];
  for (const [values, parent, fix] of valueSources) {
    for (const [path, value] of listLeaves(values, parent)) {
      if (!isSecretValue(path.at(-1), value)) continue;
      const message = "this looks like a secret, and this file is stored on control planes";
      yield { severity: "warning", path, message, fix };
    }
  }
}

function* checkCgroupDrivers(spec: Spec): Iterable<Issue> {
  const runtimePath = [...CRI, "containerd", "runtimes", "runc", "options", "SystemdCgroup"];
  const kubeletPath = [
    ["overrides", "kubeletArgs", "cgroup-driver"],
    ["overrides", "kubelet", "cgroupDriver"],
  ].find((path) => getValueAt(spec, path));
  const kubeletDriver = kubeletPath ? getValueAt(spec, kubeletPath) : "systemd";
  const runtimeDriver = getValueAt(spec, runtimePath) === false ? "cgroupfs" : "systemd";
  if (kubeletDriver === runtimeDriver) return;
  yield {
    severity: "warning",
    path: kubeletPath ?? runtimePath,
    message: `the kubelet's cgroup driver is ${kubeletDriver} but containerd's is ${runtimeDriver}, which can keep pods from running`,
    fix: "Set the kubelet's cgroupDriver and runc's SystemdCgroup alike, or neither.",
    uses: [["overrides"]],
  };
}

/** Why the value at `path` cannot be a secret. */
function findSecretBlocker(spec: Spec, path: Path): string | undefined {
  if (path[1] === "kubeProxy") return "kube-proxy's configuration is a ConfigMap, and has no secret setting";
  if (path.length <= 2 || path.slice(2).join() === "clusterConfiguration")
    return "a secret stands for one value, not for a whole section";
  const isIssuer = get(spec, [...path.slice(0, -1), "name"]) === "service-account-issuer";
  return isIssuer ? "the issuer is part of every token, and is shown while it changes" : undefined;
}

function* checkSecretReferences(spec: Spec): Iterable<Issue> {
  for (const { path } of listSecretReferences(spec.overrides, ["overrides"])) {
    const blocker = findSecretBlocker(spec, path);
    if (blocker) yield { path, message: `this cannot be a secret: ${blocker}`, fix: "Write the value itself." };
  }
  for (const [name, value] of Object.entries(spec.overrides.kubeletArgs)) {
    if (typeof value === "string" || isSecretReference(value)) continue;
    const message = "in overrides, the name of a secret's variable is in upper case";
    yield { path: ["overrides", "kubeletArgs", name], message, fix: "Rename the variable." };
  }
}

export const freeFormRules: Rule[] = [checkSecretValues, checkSecretReferences, checkCgroupDrivers];
