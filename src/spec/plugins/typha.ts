/** The `typha` setting of calico and canal. */
import * as z from "zod";
import { field } from "../field.ts";

/** Upstream advises Typha above this number of nodes. */
const NODE_COUNT_THRESHOLD = 50;

const MODES = ["auto", "enabled", "disabled", "standby"] as const;

type TyphaSetting = (typeof MODES)[number];
export type TyphaMode = Exclude<TyphaSetting, "auto">;

export const typhaField = (): z.ZodType<TyphaSetting, TyphaSetting | undefined> =>
  field(z.enum(MODES).default("auto"), {
    description: `Whether Felix reads the API through Typha. \`auto\` enables it above ${NODE_COUNT_THRESHOLD} nodes; \`standby\` runs it unused.`,
    example: "enabled",
  });

interface TyphaInput {
  network: Partial<Record<"calico" | "canal", { typha: TyphaSetting }>>;
  nodes: unknown[];
}

/** Returns "disabled" for the other plugins. */
export function getTyphaMode({ network, nodes }: TyphaInput): TyphaMode {
  const setting = (network.calico ?? network.canal)?.typha ?? "disabled";
  if (setting !== "auto") return setting;
  return nodes.length > NODE_COUNT_THRESHOLD ? "enabled" : "disabled";
}

export function withTyphaMode<T extends TyphaInput>(spec: T, typha: TyphaMode): T {
  const plugin = spec.network.calico ? "calico" : "canal";
  const settings = spec.network[plugin];
  return settings ? { ...spec, network: { ...spec.network, [plugin]: { ...settings, typha } } } : spec;
}
