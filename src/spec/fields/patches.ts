import * as z from "zod";
import { field } from "../field.ts";
import { freeForm, matching } from "../types.ts";

const patch = z.strictObject({
  kind: field(matching("kind", /^[A-Z][A-Za-z\d]*$/, "Write it as in the manifest, such as DaemonSet."), {
    description: "The kind of the object to change.",
    example: "DaemonSet",
  }),
  name: field(matching("object name", /^\S+$/, "Write it as in the manifest."), {
    description: "Its name. A patch that finds no such object is an error.",
    example: "node-agent",
  }),
  merge: field(freeForm(), {
    description: "Laid over it: mappings merge, containers, env and volumes merge by name, and null removes a key.",
    example: { spec: { minReadySeconds: 10 } },
  }),
});

export type Patch = z.output<typeof patch>;

export const patches = (): z.ZodPrefault<z.ZodArray<typeof patch>> =>
  field(z.array(patch).prefault([]), {
    description: "Changes to the release's objects, made after Hawser's own.",
    example: [{ kind: "DaemonSet", name: "node-agent", merge: { spec: { minReadySeconds: 10 } } }],
  });
