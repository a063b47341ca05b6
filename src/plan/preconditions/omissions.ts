/** A file that is stale or truncated must delete no add-on and remove no protection. Pure. */
import { compact } from "es-toolkit";
import { get } from "es-toolkit/compat";
import { getOmittedFields } from "../../spec/defaults.ts";
import type { Spec } from "../../spec/index.ts";
import { parseAddressRange } from "../../util/address.ts";
import { HawserError } from "../../util/errors.ts";

const STALE_FILE_FIX = "If the file is stale or truncated, get the applied one with `hawser status --spec`.";

/** By path: the default as a user would write it. Any other value restricts something. */
const PROTECTIONS = {
  profile: "default",
  "firewall.mode": "guard",
  "firewall.apiCidrs": "[]",
  "firewall.nodePortCidrs": "[]",
};
const WEAKER_VALUES: Record<string, string[]> = { profile: ["default"], "firewall.mode": ["guard", "off"] };

const formatValue = (value: unknown): string => (Array.isArray(value) ? `[${value.join(", ")}]` : String(value));

interface Weakening {
  path: string;
  from: string;
  to: string;
}

function listWeakenings(spec: Spec, applied: Spec): Weakening[] {
  return Object.entries(PROTECTIONS).flatMap(([path, fallback]) => {
    const [from = "", to = ""] = [applied, spec].map((source) => formatValue(get(source, path)));
    const weaker = WEAKER_VALUES[path] ?? [fallback];
    return weaker.indexOf(to) > weaker.indexOf(from) ? [{ path, from, to }] : [];
  });
}

export function checkOmittedProtections(written: Spec, applied: Spec | undefined): HawserError[] {
  const omitted = getOmittedFields(written);
  return (applied ? listWeakenings(written, applied) : [])
    .filter(({ path }) => path in omitted)
    .map(
      ({ path, from, to }) =>
        new HawserError(`The cluster was last applied with ${path}: ${from}, and the file omits that field`, {
          fix: `${STALE_FILE_FIX} To remove that protection, write \`${path}: ${to}\`.`,
        }),
    );
}

export function listWeakeningNotes(spec: Spec, applied: Spec | undefined): string[] {
  return (applied ? listWeakenings(spec, applied) : []).map(
    ({ path, from, to }) => `This weakens the cluster: ${path} goes from ${from} to ${to}.`,
  );
}

/** Clients outside the cluster depend on these settings, and the plan's changes name only the files that hold them. */
export function listAccessLossNotes(spec: Spec, applied: Spec | undefined): string[] {
  if (!applied) return [];
  const { virtualIp, oidc } = applied.kubernetes;
  const pool = spec.loadBalancer.addresses.map(parseAddressRange);
  const reducedEntries = applied.loadBalancer.addresses.filter((text) => {
    const { family, first, last } = parseAddressRange(text);
    return !pool.some((range) => range.family === family && range.first <= first && last <= range.last);
  });
  return compact([
    virtualIp &&
      virtualIp !== spec.kubernetes.virtualIp &&
      `This removes the API's virtual IP: a kubeconfig that names ${virtualIp} will stop working.`,
    oidc &&
      oidc.issuerUrl !== spec.kubernetes.oidc?.issuerUrl &&
      `This removes an OIDC provider: the API will reject the tokens of ${oidc.issuerUrl}.`,
    reducedEntries.length > 0 &&
      `This removes ${reducedEntries.join(", ")} from loadBalancer.addresses: a Service loses an address that no remaining entry includes.`,
  ]);
}

export function checkAddonRemoval(spec: Spec, applied: Spec | undefined, removeAddons: string[] = []): HawserError[] {
  const listed = new Set(spec.addons.map(({ name }) => name));
  const missing = (applied?.addons ?? [])
    .map(({ name }) => name)
    .filter((name) => !listed.has(name) && !removeAddons.includes(name));
  const flags = missing.map((name) => `--remove-addon ${name}`).join(" ");
  const fix = `${STALE_FILE_FIX} To delete them with their objects, add ${flags}.`;
  return [
    ...(missing.length > 0
      ? [new HawserError(`The cluster has add-ons that the file lacks: ${missing.join(", ")}`, { fix })]
      : []),
    ...removeAddons
      .filter((name) => listed.has(name))
      .map(
        (name) =>
          new HawserError(`--remove-addon ${name}: the file still lists that add-on`, {
            fix: "Remove it from addons first.",
          }),
      ),
  ];
}
