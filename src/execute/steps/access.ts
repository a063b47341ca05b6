import { getApiEndpoint } from "../../blueprint/endpoint.ts";
import type { PlanContext } from "../../plan/context.ts";
import { changesControlPlane } from "../../plan/schedule.ts";
import { PATHS } from "../../protocol/paths.ts";
import { PORTS } from "../../spec/ports.ts";
import { joinHostPort } from "../../util/address.ts";
import { listPresentNodes } from "./nodes.ts";
import { computeKubeadmDigest, hasDeferredControlPlane } from "./record.ts";
import { type Step, stepsIf } from "./step.ts";

const CONTROL_PLANE_STEPS = ["configure-control-plane", "join-etcd", "roll-control-plane"] as const;

/** The steps that let users and plain kubeadm access the cluster without Hawser. */
export function planAccessSteps(context: PlanContext): Step[] {
  const { spec, schedule, observed, blueprint, requests } = context;
  const mode = Number.parseInt(spec.kubernetes.kubeconfigMode, 8);
  const getJoinServer = (address: string): string =>
    `https://${spec.kubernetes.endpoint ?? joinHostPort(address, PORTS.api)}`;
  const changedControlPlanes = new Set(
    [...schedule.direct, ...schedule.rolling].filter(changesControlPlane).map(({ node }) => node),
  );
  const kubeconfigSteps = listPresentNodes(context).flatMap(({ node, state }) =>
    stepsIf(
      node.controlPlane && state && (changedControlPlanes.has(node) || state.controlPlane.kubeconfigMode !== mode),
      {
        name: "kubeconfig",
        node: node.name,
        after: CONTROL_PLANE_STEPS.map((name) => `${name}:${node.name}` as const),
        effects: [{ action: "update", target: PATHS.kubeconfig, diff: `mode ${spec.kubernetes.kubeconfigMode}` }],
        run: (run) =>
          run.host(node.name).call("publishKubeconfig", {
            mode,
            server: `https://${getApiEndpoint(spec)}`,
            joinServer: getJoinServer(node.primaryAddress),
          }),
      },
    ),
  );
  // Manually joined nodes are directed to one control plane, which may be the one being removed.
  const losesControlPlane = [...(requests.remove ?? []), ...(requests.replace ?? [])].some(
    (name) => observed.applied?.nodes[name]?.controlPlane,
  );
  const isStale = observed.applied?.kubeadm !== computeKubeadmDigest(spec) || losesControlPlane;
  return [
    ...kubeconfigSteps,
    ...stepsIf(isStale && !hasDeferredControlPlane(context), {
      name: "kubeadm",
      after: [
        "enroll",
        "api",
        "nodes",
        "start-control-plane",
        ...CONTROL_PLANE_STEPS.filter((name) => name !== "join-etcd"),
      ],
      effects: [{ action: "update", target: "the kubeadm-config, kubelet-config and cluster-info ConfigMaps" }],
      async run(run) {
        const host = run.controlPlane();
        const address = blueprint.nodes.find(({ name }) => name === host.name)?.primaryAddress ?? "";
        await host.call("awaitComponents", {
          components: ["kube-apiserver"],
          timeoutSeconds: spec.upgrade.timeoutSeconds,
        });
        await host.call("uploadKubeadmConfig", { server: getJoinServer(address) });
      },
    }),
  ];
}
