import type { Issue } from "../problem.ts";
import type { Spec } from "../schema.ts";
import { API_SERVER_ARGS } from "./breaking-overrides.ts";
import { getValueAt } from "./overrides.ts";
import type { Rule } from "./rule.ts";

const OIDC = ["kubernetes", "oidc"];

function* checkApiServerFlags(spec: Spec): Iterable<Issue> {
  const { oidc } = spec.kubernetes;
  const args = getValueAt(spec, API_SERVER_ARGS);
  if (!oidc || !Array.isArray(args)) return;
  for (const [index, arg] of args.entries()) {
    const name = String(arg?.name).replaceAll("_", "-");
    const path = [...API_SERVER_ARGS, index];
    if (/^(oidc-|authentication-config$)/.test(name)) {
      yield { path, message: `${name} cannot be combined with kubernetes.oidc`, fix: "Keep one.", uses: [OIDC] };
    } else if (name === "service-account-issuer" && arg.value === oidc.issuerUrl) {
      const message = "the API server does not start if its own issuer is also kubernetes.oidc.issuerUrl";
      yield { path, message, fix: "Change one of them.", uses: [OIDC] };
    }
  }
}

function* checkPrefixes({ kubernetes: { oidc } }: Spec): Iterable<Issue> {
  if (!oidc) return;
  const fix = "Set a prefix such as oidc:, and use it in your role bindings.";
  // An email address cannot equal a `system:` name.
  if (oidc.usernamePrefix === "" && oidc.usernameClaim !== "email") {
    const message = "without a prefix, the provider can name a user like a node or a service account";
    yield { severity: "warning", path: [...OIDC, "usernamePrefix"], message, fix };
  }
  if (oidc.usernamePrefix === "-") {
    const message = '"-" is a literal prefix here, unlike in the flag oidc-username-prefix';
    yield { severity: "warning", path: [...OIDC, "usernamePrefix"], message, fix: 'For no prefix, write "".' };
  }
  if (oidc.groupsPrefix === "" && oidc.groupsClaim) {
    const message = "without a prefix, a provider's group named system:masters has full access";
    yield { severity: "warning", path: [...OIDC, "groupsPrefix"], message, fix };
  }
}

function* checkRequiredClaims({ kubernetes: { oidc } }: Spec): Iterable<Issue> {
  for (const [claim, value] of Object.entries(oidc?.requiredClaims ?? {})) {
    if (!/^(true|false)$/.test(value)) continue;
    yield {
      severity: "warning",
      path: [...OIDC, "requiredClaims", claim],
      message: `the API server compares only string claims, so it rejects every token in which ${claim} is a boolean`,
      fix: "Remove it, unless the provider sends a string. With usernameClaim: email, a false email_verified is rejected.",
    };
  }
}

export const oidcRules: Rule[] = [checkApiServerFlags, checkPrefixes, checkRequiredClaims];
