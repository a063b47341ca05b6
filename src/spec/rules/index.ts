import { accessRules } from "./access.ts";
import { addonRules } from "./addons.ts";
import { breakingOverrideRules } from "./breaking-overrides.ts";
import { dnsRules } from "./dns.ts";
import { firewallRules } from "./firewall.ts";
import { floatingAddressRules } from "./floating-addresses.ts";
import { freeFormRules } from "./free-form.ts";
import { hostRules } from "./hosts.ts";
import { ingressRules } from "./ingress.ts";
import { networkRules } from "./network.ts";
import { nodeOverrideRules } from "./node-overrides.ts";
import { nodeRules } from "./nodes.ts";
import { oidcRules } from "./oidc.ts";
import { overlapRules } from "./overlaps.ts";
import { overrideRules } from "./overrides.ts";
import { profileRules } from "./profile.ts";
import { rangeRules } from "./ranges.ts";
import { registryRules } from "./registries.ts";
import type { Rule } from "./rule.ts";
import { schedulingRules } from "./scheduling.ts";
import { versionRules } from "./versions.ts";
import { windowsRules } from "./windows.ts";

/** A new topic is a file in this directory and a line here. */
export const RULES: Rule[] = [
  ...nodeRules,
  ...schedulingRules,
  ...rangeRules,
  ...overlapRules,
  ...networkRules,
  ...versionRules,
  ...windowsRules,
  ...addonRules,
  ...dnsRules,
  ...ingressRules,
  ...floatingAddressRules,
  ...profileRules,
  ...accessRules,
  ...firewallRules,
  ...overrideRules,
  ...breakingOverrideRules,
  ...freeFormRules,
  ...nodeOverrideRules,
  ...hostRules,
  ...registryRules,
  ...oidcRules,
];
