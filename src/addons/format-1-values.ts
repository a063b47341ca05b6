/** Hawser 0.1.0 stored the values that a chart generated in a Secret of its own. */
import { getObjectKey } from "../blueprint/objects.ts";
import type { KubeObject } from "../util/kube-object.ts";
import type { GeneratedField } from "./retention.ts";

export function getFormat1Value(
  secret: KubeObject | undefined,
  { object, namedPath }: GeneratedField,
  hasGeneratedName = false,
): unknown {
  const encoded = Object(secret?.data).generated;
  if (!encoded) return undefined;
  const { values } = JSON.parse(Buffer.from(encoded, "base64").toString());
  if (hasGeneratedName) {
    // The key has the object's index in 0.1.0's render, so only a single object of a kind can be identified.
    const keys = Object.keys(values).filter(
      (key) => key.replace(/ \d+ /, " ") === [object.kind, ...namedPath].join(" "),
    );
    return keys.length === 1 ? values[String(keys[0])] : undefined;
  }
  // The key has a namespace only if the chart's template set one.
  const refs = [object, { ...object, metadata: { name: object.metadata.name } }];
  return refs.map((ref) => values[[getObjectKey(ref), ...namedPath].join(" ")]).find((value) => value !== undefined);
}
