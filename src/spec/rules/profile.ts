import { PLUGINS } from "../plugins/index.ts";
import type { Issue } from "../problem.ts";
import type { Spec } from "../schema.ts";
import type { Rule } from "./rule.ts";

const PROFILE = ["profile"];

function* checkPolicyEnforcement({ profile, network }: Spec): Iterable<Issue> {
  const { plugin } = network;
  const { policySwitch } = PLUGINS[plugin];
  if (profile !== "cis" || !policySwitch || Object(Reflect.get(network, plugin))[policySwitch]) return;
  const setting = ["network", plugin, policySwitch];
  yield {
    path: PROFILE,
    message: `cis isolates namespaces by NetworkPolicy, which is not enforced while ${setting.join(".")} is false`,
    fix: "Set that to true, or choose another plugin.",
    uses: [["network", "plugin"], setting],
  };
}

function* checkProfileSettings({ profile, cis, kubernetes }: Spec): Iterable<Issue> {
  const warning = { severity: "warning" as const, uses: [PROFILE] };
  if (profile !== "cis" && cis.monitoringNamespaces.length > 0) {
    const message = "monitoringNamespaces has no effect without `profile: cis`";
    yield { ...warning, path: ["cis", "monitoringNamespaces"], message, fix: "Set `profile: cis`, or remove it." };
  }
  if (profile === "cis" && !kubernetes.kubeconfigMode.endsWith("00")) {
    const message = "the CIS benchmark lets only root read the admin kubeconfig";
    yield { ...warning, path: ["kubernetes", "kubeconfigMode"], message, fix: 'Use "0600".' };
  }
}

export const profileRules: Rule[] = [checkPolicyEnforcement, checkProfileSettings];
