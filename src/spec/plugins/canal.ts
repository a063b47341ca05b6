import * as z from "zod";
import { field } from "../field.ts";
import { patches } from "../fields/patches.ts";
import { rolloutBudget } from "./fields.ts";
import { FLANNEL_BACKENDS } from "./flannel.ts";
import type { PluginOptions } from "./plugin.ts";
import { typhaField } from "./typha.ts";

const settings = z.strictObject({ typha: typhaField(), maxUnavailable: rolloutBudget(1), patches: patches() });

export const canal = {
  backends: FLANNEL_BACKENDS,
  settings: field(settings.optional(), { description: "What is particular to canal.", example: { maxUnavailable: 2 } }),
} satisfies PluginOptions;
