/** The API server's `oidc-*` flags, as `kubernetes.oidc`. */
import type { Draft } from "./draft.ts";
import type { Setting } from "./setting.ts";

const CA_FILE = "oidc-ca.crt";
const FIELDS = new Map([
  ["oidc-issuer-url", "issuerUrl"],
  ["oidc-client-id", "clientId"],
  ["oidc-username-claim", "usernameClaim"],
  ["oidc-username-prefix", "usernamePrefix"],
  ["oidc-groups-claim", "groupsClaim"],
  ["oidc-groups-prefix", "groupsPrefix"],
]);

export function convertOidc(draft: Draft): void {
  const flags = draft.oidcFlags.filter(([, { isSet }]) => isSet);
  const readFlag = (flag: string): string | undefined => flags.findLast(([name]) => name === flag)?.[1].text();
  const issuerUrl = readFlag("oidc-issuer-url");
  if (!issuerUrl || !readFlag("oidc-client-id")) {
    for (const [, setting] of flags) setting.skip("OIDC needs both an issuer URL and a client ID", "high");
    return;
  }
  for (const [name, setting] of flags) convertFlag(draft, name, setting);
  // The flags' defaults, which differ from Hawser's. Existing role bindings name the resulting users and groups.
  const defaultPrefix = readFlag("oidc-username-claim") === "email" ? "" : `${issuerUrl}#`;
  draft.assume({
    "kubernetes.oidc.usernamePrefix": defaultPrefix,
    "kubernetes.oidc.groupsPrefix": readFlag("oidc-groups-claim") && "",
  });
}

function convertFlag(draft: Draft, name: string, setting: Setting): void {
  const field = FIELDS.get(name);
  if (field) {
    const text = setting.text();
    draft.carry(`kubernetes.oidc.${field}`, setting, field === "usernamePrefix" && text === "-" ? "" : text);
  } else if (name === "oidc-ca-file") {
    draft.assume({ "kubernetes.oidc.caFile": CA_FILE });
    setting.note(`save the issuer's CA certificate as ${CA_FILE}, which kubernetes.oidc.caFile names`, "high");
  } else if (name === "oidc-required-claim") {
    const [, claim, value] = /^([^=]+)=(.*)$/.exec(setting.text() ?? "") ?? [];
    const claims = Object(draft.value("kubernetes.oidc.requiredClaims"));
    if (claim) draft.assume({ "kubernetes.oidc.requiredClaims": { ...claims, [claim]: value } });
    else setting.skip("set the claim under kubernetes.oidc.requiredClaims", "high");
  } else setting.skip("kubernetes.oidc has no such setting");
}
