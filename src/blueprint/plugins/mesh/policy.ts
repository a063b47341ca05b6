import type { PolicyConfig } from "../../../protocol/agent-config.ts";
import { PATHS } from "../../../protocol/paths.ts";
import { getAddressAt, getFamily, parseCidr } from "../../../util/address.ts";
import { joinLines, toUnit } from "../../../util/formats.ts";
import type { KubeObject } from "../../../util/kube-object.ts";
import { ALL_AGENTS } from "../../components/agent.ts";
import { getMasqueradeMark } from "../../components/kube-proxy.ts";
import { buildReadRule, buildRoleAndBinding } from "../../objects.ts";
import type { HostPart } from "../../types.ts";
import type { MeshContext, MeshNode } from "./names.ts";
import { POLICY } from "./policy-names.ts";

/** Goes into the CNI configuration right after the bridge. */
export const POLICY_STEP = { type: POLICY.step };

/** A runtime sends DEL several times per sandbox, so DEL skips starting Node.js. The agent watches the directory. */
const STEP_SCRIPT = joinLines(
  "#!/bin/sh",
  `[ "$CNI_COMMAND" != DEL ] || exec rm -f "${POLICY.attachments}/$CNI_CONTAINERID"`,
  `exec ${PATHS.node} ${PATHS.cniPlugin}`,
);

export function buildPolicyObjects(): KubeObject[] {
  const rules = [buildReadRule("", "pods", "namespaces"), buildReadRule("networking.k8s.io", "networkpolicies")];
  return buildRoleAndBinding("hawser:agent-policy", rules, ALL_AGENTS);
}

/** A range for host-local that keeps the relay address free. In IPv4 that is the broadcast address, free anyway. */
export function getLeaseRange(subnet: string): { subnet: string; rangeEnd?: string } {
  const { first, last } = parseCidr(subnet);
  return getFamily(subnet) === 4 ? { subnet } : { subnet, rangeEnd: getAddressAt(subnet, last - first - 1n) };
}

/** Adds the enforcement of NetworkPolicy to `part`. */
export function withPolicy(part: HostPart, spec: MeshContext["spec"], node: MeshNode, tunnelPort?: number): HostPart {
  const { podCidrs, serviceCidrs, masquerade, kubeProxy } = spec.network;
  const policy: PolicyConfig = {
    subnets: node.podCidrs,
    podCidrs,
    masquerade,
    proxyMark: getMasqueradeMark(spec),
    ...(kubeProxy === "ipvs" && { lateServiceCidrs: serviceCidrs }),
    tunnelPort,
  };
  // nftables.service flushes every table. Pods are offline until Hawser's are restored, with or without the agent.
  // Through a pipe, since under SELinux that unit's nft may not open a file in /run.
  const restoreCommand = `-/bin/sh -c "cat ${POLICY.ruleset} | nft --file -"`;
  const dropIn = toUnit({
    Service: { ExecStartPost: restoreCommand, ExecReload: restoreCommand, ExecStopPost: restoreCommand },
  });
  return {
    ...part,
    executables: [...(part.executables ?? []), "tc"],
    files: [
      { path: `${PATHS.cniBin}/${POLICY.step}`, content: STEP_SCRIPT, mode: 0o755 },
      { path: `${PATHS.units}/nftables.service.d/hawser-policy.conf`, content: dropIn },
      ...(part.files ?? []),
    ],
    controllers: { ...part.controllers, policy },
    cleanupTargets: {
      ...part.cleanupTargets,
      tables: [...(part.cleanupTargets?.tables ?? []), POLICY.table, POLICY.portTable],
    },
  };
}
