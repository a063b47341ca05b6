import type { AddonSpec } from "../fields/addons.ts";
import type { Issue, Path } from "../problem.ts";
import type { Spec } from "../schema.ts";
import type { Rule } from "./rule.ts";

const SOURCES = ["path", "url", "chart", "objects"] as const;

/** Converts `check`, whose issue paths are relative to one add-on, into a rule. */
function toAddonRule(check: (addon: AddonSpec, spec: Spec) => Iterable<Issue>): Rule {
  return function* (spec) {
    for (const [index, addon] of spec.addons.entries()) {
      const toAddonPath = (path: Path): Path => ["addons", index, ...path];
      for (const issue of check(addon, spec))
        yield { ...issue, path: toAddonPath(issue.path), uses: issue.uses?.map(toAddonPath) };
    }
  };
}

function* checkSource(addon: AddonSpec): Iterable<Issue> {
  const [first, second] = SOURCES.filter((key) => addon[key] !== undefined);
  const uses = SOURCES.map((key) => [key]);
  if (!first) {
    yield { path: ["path"], message: `${addon.name} has no source`, fix: `Give one of ${SOURCES.join(", ")}.`, uses };
  } else if (second) {
    yield { path: [second], message: `${addon.name} already comes from ${first}`, fix: "Give each its own add-on." };
  }
  for (const key of ["repo", "version"] as const) {
    if (addon.chart && !addon[key]) yield { path: [key], message: `a chart needs its ${key}`, fix: "Add it." };
    if (first && !addon.chart && addon[key]) {
      yield { path: [key], message: `${key} goes with chart, not with ${first}`, fix: "Remove it.", uses };
    }
  }
}

function* checkSha256({ url, chart, repo, sha256 }: AddonSpec): Iterable<Issue> {
  const fix = "Set sha256 to what `sha256sum` prints for the file.";
  if (sha256 && !url && !chart) {
    yield {
      path: ["sha256"],
      message: "sha256 has no effect without url or chart",
      fix: "Remove it.",
      uses: [["url"], ["chart"]],
    };
  } else if (!sha256 && (url ?? repo)?.startsWith("http:")) {
    yield {
      path: ["sha256"],
      message: "over plain HTTP, the download can be modified in transit unless sha256 is set",
      fix,
    };
  } else if (!sha256 && url) {
    const message = "the file is not pinned, so each machine caches its first download";
    yield { severity: "warning", path: ["url"], message, fix, uses: [["sha256"]] };
  }
}

function* checkLogin({ repo, username }: AddonSpec): Iterable<Issue> {
  if (!username || /^(https|oci):/.test(repo ?? "")) return;
  const [message, fix] = repo
    ? ["over plain HTTP, anyone on the path could read the password", "Serve the repository over HTTPS."]
    : ["a login is for a chart's repo", "Remove username and password."];
  yield { path: ["username"], message, fix, uses: [["repo"]] };
}

function* checkInlineObjects({ objects = [] }: AddonSpec): Iterable<Issue> {
  const isSecret = (object: unknown): boolean => {
    const { kind, items } = Object(object);
    return kind === "Secret" || (Array.isArray(items) && items.some(isSecret));
  };
  for (const [index, object] of objects.entries()) {
    if (!isSecret(object)) continue;
    yield {
      path: ["objects", index],
      message: "a Secret cannot be part of this file, which is stored on hosts and shown by `render`",
      fix: "Put it in a file of its own, and name that in an add-on's `path`.",
    };
  }
}

function* checkNames({ addons, network, artifacts }: Spec): Iterable<Issue> {
  const owners = new Map<string, string>(network.plugin === "none" ? [] : [[network.plugin, "the network plugin"]]);
  for (const [index, { name, mirrorImages }] of addons.entries()) {
    const owner = owners.get(name);
    if (owner) yield { path: ["addons", index, "name"], message: `${name} also names ${owner}`, fix: "Rename it." };
    else owners.set(name, `addons[${index}]`);
    if (mirrorImages && !artifacts.registry) {
      const [message, fix] = ["there is no registry to pull from", "Set artifacts.registry, or remove this."];
      yield { path: ["addons", index, "mirrorImages"], message, fix, uses: [["artifacts", "registry"]] };
    }
  }
}

export const addonRules: Rule[] = [
  checkNames,
  ...[checkSource, checkSha256, checkLogin, checkInlineObjects].map(toAddonRule),
];
