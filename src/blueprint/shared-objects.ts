/** Objects that a built-in component, an add-on or another installer may each define. */
import type { KubeObject } from "../util/kube-object.ts";
import type { Context } from "./types.ts";

/** Without the live objects, applying a component's own could overwrite another installer's. The next pass does it. */
export const isClusterUnknown = ({ facts }: Context): boolean => facts.liveObjects === "unknown";

export function listLiveObjects({ facts: { liveObjects } }: Context, kind: string): KubeObject[] {
  return Array.isArray(liveObjects) ? liveObjects.filter((object) => object.kind === kind) : [];
}

/** Returns the name of the first expanded add-on that defines an object which satisfies `predicate`. */
export function findDefiningAddon(
  { spec, facts: { releases = {}, charts = {} } }: Context,
  predicate: (object: KubeObject) => boolean,
): string | undefined {
  const definesObject = (name: string): boolean =>
    [releases, charts].some((expansions) => Object.hasOwn(expansions, name) && expansions[name]?.some(predicate));
  return spec.addons.map(({ name }) => name).find(definesObject);
}
