/** `kubernetes.oidc`, as the API server's structured authentication configuration. */
import { compareVersions } from "../../catalog/version.ts";
import { CONTROL_PLANE, PATHS } from "../../protocol/paths.ts";
import type { Spec } from "../../spec/index.ts";
import { toYaml } from "../../util/formats.ts";
import { mergeSettings, type Settings } from "../../util/merge.ts";
import { toKubeadmArgs } from "../merge.ts";
import type { Component } from "../types.ts";

const DIRECTORY = `${PATHS.config}/oidc`;
const AUTHENTICATION_CONFIG = `${DIRECTORY}/authentication.yaml`;
const FIRST_RELEASE_WITH_V1 = "1.34";

export const oidc: Component = {
  host({ spec: { kubernetes }, facts }, node) {
    if (!kubernetes.oidc || !node.controlPlane) return {};
    const { issuerUrl, clientId, caFile, usernameClaim, usernamePrefix, groupsClaim, groupsPrefix } = kubernetes.oidc;
    const requiredClaims = Object.entries(kubernetes.oidc.requiredClaims);
    const version = compareVersions(kubernetes.version, FIRST_RELEASE_WITH_V1) >= 0 ? "v1" : "v1beta1";
    const authenticator = {
      issuer: {
        url: issuerUrl,
        audiences: [clientId],
        ...(caFile && { certificateAuthority: facts.readCa(caFile, "kubernetes.oidc.caFile") }),
      },
      claimValidationRules: requiredClaims.map(([claim, requiredValue]) => ({ claim, requiredValue })),
      claimMappings: {
        username: { claim: usernameClaim, prefix: usernamePrefix },
        ...(groupsClaim && { groups: { claim: groupsClaim, prefix: groupsPrefix } }),
      },
    };
    const type = { apiVersion: `apiserver.config.k8s.io/${version}`, kind: "AuthenticationConfiguration" };
    const content = toYaml({ ...type, jwt: [authenticator] });
    // The API server would reload the file, but it ignores an invalid one until its next start.
    return { files: [{ path: AUTHENTICATION_CONFIG, content, mode: 0o600, restarts: [CONTROL_PLANE] }] };
  },
};

/** Adds the API server's flag and volume to kubeadm's ClusterConfiguration. */
export function withOidc({ kubernetes }: Spec, configuration: Settings): Settings {
  if (!kubernetes.oidc) return configuration;
  const volume = { name: "oidc", hostPath: DIRECTORY, mountPath: DIRECTORY, readOnly: true, pathType: "Directory" };
  return mergeSettings(configuration, {
    apiServer: { extraArgs: toKubeadmArgs({ "authentication-config": AUTHENTICATION_CONFIG }), extraVolumes: [volume] },
  });
}
