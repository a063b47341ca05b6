import type { NetworkPlugin } from "../../types.ts";
import { requireSettings } from "../parts.ts";
import { checkExternalPlugin } from "./rules.ts";

/** The user installs the plugin, as an add-on or later, and declares its requirements. */
export const none: NetworkPlugin = {
  validate: checkExternalPlugin,

  traits({ network }) {
    const { overhead, enforcesPolicy, replacesKubeProxy } = requireSettings(network.none);
    const encapsulated = overhead > 0;
    return {
      overhead,
      encapsulated,
      enforcesPolicy,
      replacesKubeProxy,
      hostSource: "unknown",
      addressing: "pool",
      external: true,
    };
  },

  flows: ({ network }) =>
    requireSettings(network.none).flows.map(({ name, fromPort, toPort = fromPort, ...rest }) => ({
      name: `plugin-${name}`,
      ...rest,
      ...(fromPort && { fromPort, toPort }),
      why: "your own network plugin",
    })),
};
