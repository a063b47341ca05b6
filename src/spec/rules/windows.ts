import { getFamily } from "../../util/address.ts";
import { isWindows } from "../fields/nodes.ts";
import { PLUGIN_NAMES, PLUGINS } from "../plugins/index.ts";
import type { Issue } from "../problem.ts";
import type { Spec } from "../schema.ts";
import { listAddressFields } from "./nodes.ts";
import type { Rule } from "./rule.ts";

const PLUGIN = ["network", "plugin"];
const BACKEND = ["network", "backend"];

function* checkWorkers({ nodes }: Spec): Iterable<Issue> {
  if (!nodes.some(isWindows)) return;
  for (const [index, node] of nodes.entries()) {
    if (isWindows(node) && node.roles.includes("control-plane")) {
      const message = `${node.name} runs Windows, and a control plane needs Linux`;
      yield { path: ["nodes", index, "roles"], message, fix: "Use `roles: [worker]`." };
    }
    if (node.internalAddress.length === 0) {
      yield {
        path: ["nodes", index, "internalAddress"],
        message: `Windows workers' scripts are made from this file alone, so it must give the address of ${node.name}`,
        fix: "Set internalAddress.",
        uses: listAddressFields(index),
      };
    }
  }
}

function* checkNetwork({ nodes, network }: Spec): Iterable<Issue> {
  const windowsNode = nodes.find(isWindows);
  if (!windowsNode) return;
  const reason = `${windowsNode.name} runs Windows`;
  const backends = PLUGINS[network.plugin].windows;
  const requiredOptions = backends?.[network.backend ?? ""];
  if (!backends) {
    const fix = `Use ${PLUGIN_NAMES.filter((name) => PLUGINS[name].windows).join(" or ")}.`;
    yield { path: PLUGIN, message: `${reason}, where ${network.plugin} does not work`, fix };
  } else if (!requiredOptions) {
    const fix = `Use ${Object.keys(backends).join(" or ")}.`;
    yield {
      path: BACKEND,
      message: `${reason}, for which Hawser has no ${network.backend} backend`,
      fix,
      uses: [PLUGIN],
    };
  }
  const baseIssue = { fix: "Remove it: the default is right for Windows.", uses: [PLUGIN, BACKEND] };
  if (requiredOptions?.port && network.port !== requiredOptions.port) {
    yield {
      ...baseIssue,
      path: ["network", "port"],
      message: `${reason}, whose VXLAN uses only port ${requiredOptions.port}`,
    };
  }
  if (requiredOptions?.vni && (network.vni ?? 0) < requiredOptions.vni) {
    yield {
      ...baseIssue,
      path: ["network", "vni"],
      message: `${reason}, which needs a VNI of ${requiredOptions.vni} or more`,
    };
  }
  if (network.podCidrs.map(getFamily).includes(6)) {
    const message = `${reason}, which Hawser sets up for IPv4 alone`;
    yield { path: ["network", "podCidrs"], message, fix: "Remove the IPv6 ranges." };
  }
}

function* checkTopology({ nodes, kubernetes }: Spec): Iterable<Issue> {
  const linuxNodes = nodes.filter(({ os }) => os === "linux");
  if (linuxNodes.length === nodes.length) return;
  const uses = nodes.map((_, index) => ["nodes", index, "roles"]);
  if (!linuxNodes.some(({ roles }) => roles.includes("worker"))) {
    const message = "every worker runs Windows, so Linux workloads cannot be scheduled";
    yield { severity: "warning", path: ["nodes"], message, fix: "Make a Linux node a worker.", uses };
  }
  if (!kubernetes.endpoint && linuxNodes.filter(({ roles }) => roles.includes("control-plane")).length > 1) {
    yield {
      severity: "warning",
      path: ["kubernetes", "endpoint"],
      message: "Windows nodes have no API balancer, so each will depend on one control plane",
      fix: "Put a load balancer in front of the control planes, and name it here.",
      uses,
    };
  }
}

export const windowsRules: Rule[] = [checkWorkers, checkNetwork, checkTopology];
