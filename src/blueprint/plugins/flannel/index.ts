import { PATHS } from "../../../protocol/paths.ts";
import { HawserError } from "../../../util/errors.ts";
import type { NetworkPlugin } from "../../types.ts";
import { requireSettings } from "../parts.ts";
import {
  FLANNELD_CLEANUP_TARGETS,
  getFlanneldTraits,
  listFlanneldFlows,
  listFlanneldModules,
  listFlanneldRoutes,
} from "./flanneld.ts";
import { getFlannelImages } from "./images.ts";
import { buildFlannelObjects, CONFLIST } from "./objects.ts";
import { POLICY_ENGINE_TABLE } from "./policy-engine.ts";
import { checkFlannel } from "./rules.ts";
import { flannelOnWindows } from "./windows.ts";

export const flannel: NetworkPlugin = {
  validate: checkFlannel,

  traits: ({ network }) => ({
    ...getFlanneldTraits(network),
    usesNri: requireSettings(network.flannel).networkPolicy,
    enforcesPolicy: requireSettings(network.flannel).networkPolicy,
  }),
  flows: listFlanneldFlows,
  objects: buildFlannelObjects,
  windows: flannelOnWindows,

  host({ spec }, { name, facts: { arch } }) {
    const { networkPolicy, archTags } = requireSettings(spec.network.flannel);
    if (archTags.length > 0 && !archTags.includes(arch)) {
      throw new HawserError(`${name}: network.flannel.archTags does not include ${arch}, the node's architecture`, {
        fix: `Add ${arch} to network.flannel.archTags.`,
      });
    }
    const images = getFlannelImages(spec, arch);
    const { links, tables, chains, paths } = FLANNELD_CLEANUP_TARGETS;
    return {
      images: [images.flannel, images.cni, ...(networkPolicy ? [images.policy] : [])],
      modules: [...listFlanneldModules(spec.network), ...(networkPolicy ? ["nfnetlink_queue", "nft_queue"] : [])],
      cleanupTargets: {
        links: [...links, "cni0"],
        tables: [...tables, POLICY_ENGINE_TABLE],
        chains,
        routes: listFlanneldRoutes(spec.network),
        paths: [...paths, CONFLIST, `${PATHS.cniBin}/flannel`, "/var/lib/cni/flannel", "/var/lib/cni/networks/cbr0"],
      },
    };
  },
};
