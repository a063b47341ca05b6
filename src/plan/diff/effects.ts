import { isDeepStrictEqual } from "node:util";
import { createTwoFilesPatch } from "diff";
import { getObjectKey } from "../../blueprint/objects.ts";
import { BALANCER, CONTROL_PLANE } from "../../protocol/paths.ts";
import type { Action, Change, Effect, Impact } from "../../util/change.ts";
import { toYaml } from "../../util/formats.ts";
import type { KubeObject } from "../../util/kube-object.ts";
import { redactAssignments } from "../../util/secret-names.ts";
import { getTaskId } from "../../util/task-graph.ts";
import type { HostDiff } from "./hosts.ts";
import { stripServerFields, withoutSecretData } from "./objects.ts";

export function listChanges(steps: { name: string; node?: string; effects: Effect[] }[]): Change[] {
  return steps.flatMap((step) =>
    step.effects.map(({ action, target, diff = null, impact = "none", node = step.node ?? null }) => ({
      step: getTaskId(step),
      node,
      action,
      target,
      diff,
      impact,
    })),
  );
}

export function formatTextDiff(before: string | undefined, after: string | undefined): string {
  const patch = createTwoFilesPatch("", "", before ?? "", after ?? "", "", "", { context: 2 });
  if (!patch.includes("@@")) return "";
  return redactAssignments(patch.slice(patch.indexOf("@@")));
}

export function buildObjectEffect(before: KubeObject | undefined, after: KubeObject | undefined): Effect {
  const formatObject = (object?: KubeObject, other?: KubeObject): string | undefined =>
    object && toYaml(withoutSecretData(stripServerFields(object), other));
  const subject = after ?? before;
  return {
    action: before ? (after ? "update" : "delete") : "create",
    target: subject ? getObjectKey(subject) : "",
    diff: formatTextDiff(formatObject(before), formatObject(after, before)),
    impact: getObjectImpact(before, after),
  };
}

function getObjectImpact(before: KubeObject | undefined, after: KubeObject | undefined): Impact {
  if (!after) return "delete";
  const [previous, next] = [before, after].map((object) => Object(object?.spec).template);
  return previous && !isDeepStrictEqual(previous, next) ? "restart" : "none";
}

/** `contents` has the current content of each non-secret file that will change. */
export function buildHostEffects(diff: Partial<HostDiff>, contents: Record<string, string | undefined>): Effect[] {
  const toEffects = (action: Action, targets: string[] = [], prefix = ""): Effect[] =>
    targets.map((target) => ({ action, target: prefix + target }));
  const files = (diff.write ?? []).map(({ path, content, mode, secret, replacesSecret, replacesUnmanaged }): Effect => {
    if (secret || replacesSecret) return { action: "update", target: path, diff: "(hidden)" };
    const action = contents[path] === undefined ? "create" : "update";
    const before = replacesUnmanaged ? undefined : contents[path];
    return {
      action,
      target: path,
      diff: formatTextDiff(before, content) || `mode ${mode.toString(8).padStart(4, "0")}`,
    };
  });
  return [
    ...toEffects(
      "install",
      diff.executables?.length ? [`packages, where missing, for ${diff.executables.join(", ")}`] : [],
    ),
    ...toEffects("install", diff.agent ? ["the Hawser agent"] : []),
    ...toEffects(
      "install",
      diff.artifacts?.map(({ name, version }) => `${name} ${version}`),
    ),
    ...toEffects("install", diff.images, "image "),
    ...files,
    ...toEffects("delete", diff.remove),
    ...toEffects("run", diff.disable, "disable "),
    ...toEffects("update", diff.kernel, "kernel "),
    ...toEffects("create", diff.kubeletCredential ? ["the kubelet's certificate"] : []),
    ...toEffects("start", diff.start),
    ...toEffects(
      "restart",
      diff.restart?.filter((unit) => unit !== CONTROL_PLANE && unit !== BALANCER),
    ),
    ...toEffects("run", diff.restart?.includes(BALANCER) ? [`reload ${BALANCER}`] : []),
  ];
}
