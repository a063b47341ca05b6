import { getObjectName } from "../kube/nodes.ts";
import type { PlanContext } from "./context.ts";

/** The manual steps for the Windows workers, which Hawser does not log in to. */
export function listWindowsNotes({ spec, blueprint, observed }: PlanContext): string[] {
  const versions = new Map(
    observed.cluster?.nodes.map((node) => [getObjectName(node), node.status?.nodeInfo?.kubeletVersion]),
  );
  const isUnknown = !observed.cluster && observed.applied?.established;
  return (isUnknown ? [] : blueprint.windows).flatMap(({ name }) => {
    const version = versions.get(name)?.replace(/^v/, "");
    const script = `\`hawser render -o out\`, copy out/hosts/${name}/k/hawser/join.ps1 to it, and run that as an administrator`;
    if (!version) {
      return [
        `${name} runs Windows, and joins by a script: run ${script}. \`kubeadm token create --print-join-command\` on a control plane prints the token and hash that it asks for.`,
      ];
    }
    return version === spec.kubernetes.version
      ? []
      : [`${name} runs Windows, with Kubernetes ${version}. To upgrade it, drain it, run ${script}.`];
  });
}
