/** The two files that the API server reads under the CIS profile. */
import { CONTROL_PLANE } from "../../../protocol/paths.ts";
import { toYaml } from "../../../util/formats.ts";
import { SYSTEM_NAMESPACE } from "../../objects.ts";
import type { HostFile } from "../../types.ts";
import { ADMISSION_CONFIG, AUDIT_POLICY } from "./settings.ts";

const admission = {
  apiVersion: "apiserver.config.k8s.io/v1",
  kind: "AdmissionConfiguration",
  plugins: [
    {
      name: "PodSecurity",
      configuration: {
        apiVersion: "pod-security.admission.config.k8s.io/v1",
        kind: "PodSecurityConfiguration",
        defaults: { enforce: "restricted", audit: "restricted", warn: "restricted" },
        // A plugin with its own namespace sets the Pod Security labels on it, as users do on their namespaces.
        exemptions: { namespaces: [SYSTEM_NAMESPACE] },
      },
    },
  ],
};

const CONTROLLERS = ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"];
const leases = [{ group: "coordination.k8s.io", resources: ["leases"] }];

/** The first matching rule applies. Only RBAC objects are logged with their content, so no secret ever is. */
const audit = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitStages: ["RequestReceived"],
  omitManagedFields: true,
  rules: [
    { level: "Metadata", resources: [{ group: "", resources: ["secrets", "serviceaccounts/token"] }] },
    // Heartbeats and the control plane's own reads would flood the log.
    { level: "None", nonResourceURLs: ["/healthz*", "/livez*", "/readyz*", "/version"] },
    { level: "None", users: CONTROLLERS, verbs: ["get", "list", "watch"] },
    { level: "None", users: CONTROLLERS, resources: leases },
    { level: "None", userGroups: ["system:nodes"], resources: leases },
    { level: "Request", verbs: ["create", "update", "patch"], resources: [{ group: "rbac.authorization.k8s.io" }] },
    { level: "Metadata" },
  ],
};

export function buildApiServerFiles(): HostFile[] {
  return [
    { path: ADMISSION_CONFIG, content: toYaml(admission), mode: 0o600, restarts: [CONTROL_PLANE] },
    { path: AUDIT_POLICY, content: toYaml(audit), mode: 0o600, restarts: [CONTROL_PLANE] },
  ];
}
