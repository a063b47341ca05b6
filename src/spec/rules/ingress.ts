import type { Issue } from "../problem.ts";
import type { Spec } from "../schema.ts";
import type { Rule } from "./rule.ts";

/** Flags that firewalls, policies and probes must agree with, and the fix for each. Traefik ignores their case. */
const OWNED_FLAGS: [RegExp, string][] = [
  [/^entrypoints\.web\.address$/i, "Use ingress.httpPort."],
  [/^entrypoints\.websecure\.address$/i, "Use ingress.httpsPort."],
  [/^(entrypoints\.metrics\.address|ping(\.entrypoint)?|configfile)$/i, "Remove it; Hawser sets it."],
];

function* checkFlags({ ingress }: Spec): Iterable<Issue> {
  for (const name of Object.keys(ingress.extraArgs)) {
    const [, fix] = OWNED_FLAGS.find(([pattern]) => pattern.test(name)) ?? [];
    const message = `${name} cannot be overridden, because the rest of the cluster has to agree with it`;
    if (fix) yield { path: ["ingress", "extraArgs", name], message, fix };
  }
}

function* checkGatewayController({ ingress }: Spec): Iterable<Issue> {
  if (!ingress.gatewayApi || ingress.controller !== "none") return;
  yield {
    path: ["ingress", "gatewayApi"],
    message: "no controller would serve the Gateway API, because ingress.controller is none",
    fix: "Remove one of the two settings.",
    uses: [["ingress", "controller"]],
  };
}

export const ingressRules: Rule[] = [checkFlags, checkGatewayController];
