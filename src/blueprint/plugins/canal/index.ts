import { getPinnedImage } from "../../../artifacts/catalog.ts";
import { PATHS } from "../../../protocol/paths.ts";
import { getFamily } from "../../../util/address.ts";
import { toJson } from "../../../util/formats.ts";
import type { NetworkPlugin } from "../../types.ts";
import {
  buildTyphaClientEnvironment,
  buildTyphaObjects,
  isTyphaPatch,
  listTyphaFlows,
  listTyphaImages,
} from "../calico/typha.ts";
import {
  buildConflist,
  buildFelixEnvironment,
  buildNodePatches,
  FELIX_CLEANUP_TARGETS,
  getManifestSource,
} from "../calico/upstream.ts";
import {
  buildFlanneldCommand,
  buildFlanneldEnvironment,
  buildNetConf,
  FLANNELD_CLEANUP_TARGETS,
  getFlanneldTraits,
  listFlanneldFlows,
  listFlanneldModules,
  listFlanneldRoutes,
} from "../flannel/flanneld.ts";
import { buildPluginRelease, requireSettings, toEnvVars } from "../parts.ts";
import { checkCanal } from "./rules.ts";

/** flanneld connects the nodes, and Calico attaches pods and enforces policy. */
export const canal: NetworkPlugin = {
  validate: checkCanal,

  traits: ({ network }) => ({ ...getFlanneldTraits(network), enforcesPolicy: true }),
  flows: (spec) => [...listFlanneldFlows(spec), ...listTyphaFlows(spec)],
  objects: buildTyphaObjects,

  releases({ spec, podMtu }) {
    const { network } = spec;
    const { maxUnavailable, patches } = requireSettings(network.canal);
    const ranges = network.podCidrs.map((cidr) => [
      { subnet: getFamily(cidr) === 4 ? "usePodCidr" : "usePodCidrIPv6" },
    ]);
    const managedPatches = buildNodePatches({
      configMap: "canal-config",
      data: {
        // Felix is unaware of flannel's tunnel, and would assign pods the full link MTU.
        veth_mtu: String(podMtu),
        masquerade: String(network.masquerade),
        "net-conf.json": toJson(buildNetConf(network, podMtu)),
        cni_network_config: buildConflist({ type: "host-local", ranges }),
      },
      daemonSet: "canal",
      maxUnavailable,
      containers: [
        {
          name: "calico-node",
          env: toEnvVars({ ...buildFelixEnvironment(network), ...buildTyphaClientEnvironment(spec) }),
        },
        {
          name: "kube-flannel",
          image: getPinnedImage(spec, "flannel"),
          command: buildFlanneldCommand(spec),
          env: buildFlanneldEnvironment(spec),
        },
      ],
    });
    return [
      buildPluginRelease({
        name: "canal",
        source: getManifestSource(spec, "canal"),
        patches: [...managedPatches, ...patches.filter((patch) => !isTyphaPatch(patch))],
      }),
    ];
  },

  host({ spec }) {
    const mergeCleanupTargets = (key: keyof typeof FELIX_CLEANUP_TARGETS): string[] =>
      [FLANNELD_CLEANUP_TARGETS, FELIX_CLEANUP_TARGETS].flatMap((targets) => targets[key] ?? []);
    const paths = [
      ...mergeCleanupTargets("paths"),
      `${PATHS.cniConfig}/10-canal.conflist`,
      "/var/lib/cni/networks/k8s-pod-network",
    ];
    return {
      images: listTyphaImages(spec),
      modules: listFlanneldModules(spec.network),
      cleanupTargets: {
        links: mergeCleanupTargets("links"),
        tables: mergeCleanupTargets("tables"),
        chains: mergeCleanupTargets("chains"),
        ruleComments: mergeCleanupTargets("ruleComments"),
        ipsets: mergeCleanupTargets("ipsets"),
        routes: listFlanneldRoutes(spec.network),
        paths,
      },
    };
  },
};
