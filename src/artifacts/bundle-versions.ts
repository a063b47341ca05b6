import { getCatalogVersions } from "../catalog/index.ts";
import {
  ARTIFACT_NAMES,
  IMAGES,
  locateCalicoManifest,
  locateCiliumChart,
  locateGatewayDefinition,
  UPSTREAM_CANAL_FLANNEL,
} from "../catalog/sources.ts";
import type { Component, Versions } from "../catalog/types.ts";
import { findNewest } from "../catalog/version.ts";
import type { Spec } from "../spec/index.ts";
import { toMirroredImage } from "./catalog.ts";
import type { Bundle } from "./types.ts";

const PLACEHOLDER = "VERSION";
const VERSION_PATTERN = String.raw`(\d+(?:\.\d+)+(?:-flannel\d+)?)`;

/** The versions found in `texts` where `template` has the placeholder. */
function matchVersions(template: string, texts: string[]): string[] {
  const pattern = new RegExp(template.split(PLACEHOLDER).map(RegExp.escape).join(VERSION_PATTERN));
  return texts.flatMap((text) => pattern.exec(text)?.[1] ?? []);
}

export function findBundledKubernetes({ files }: Bundle): string | undefined {
  return files.find(({ name }) => name === "kubelet")?.version;
}

/** False for a bundle from before Hawser installed metrics-server, or from a file that disables it. */
export function hasMetricsServer(spec: Spec, bundle: Bundle): boolean {
  const replacement = spec.artifacts.images.metricsServer;
  return replacement !== undefined || getBundledVersions(spec, bundle).metricsServer !== undefined;
}

/** The version of each component in `bundle`. If an add-on has added a second, `running` and then the catalog take precedence. */
export function getBundledVersions(
  spec: Spec,
  { files, images }: Bundle,
  running: Partial<Versions> = {},
): Partial<Versions> {
  const references = images.map(({ reference }) => reference);
  // The `version` of a manifest or a chart is its URL.
  const urls = files.map(({ version }) => version);
  const hasUpstreamCanalFlannel = references.includes(toMirroredImage(spec, IMAGES.flannel(UPSTREAM_CANAL_FLANNEL)));
  const candidates: [string, string[]][] = [
    ...Object.entries({ ...ARTIFACT_NAMES, helm: "helm" }).map(([component, name]): [string, string[]] => [
      component,
      files.filter((file) => file.name === name).map(({ version }) => version),
    ]),
    ...Object.entries(IMAGES).map(([component, getReference]): [string, string[]] => [
      component,
      [
        ...matchVersions(toMirroredImage(spec, getReference(PLACEHOLDER)), references),
        ...(component === "flannel" && hasUpstreamCanalFlannel ? [UPSTREAM_CANAL_FLANNEL] : []),
      ],
    ]),
    ["calico", matchVersions(locateCalicoManifest(PLACEHOLDER, "").path.replace(".yaml", ""), urls)],
    ["cilium", matchVersions(locateCiliumChart(PLACEHOLDER).path.replace(/.*\//, "/"), urls)],
    ["gatewayApi", matchVersions(locateGatewayDefinition(PLACEHOLDER, "gateways").path, urls)],
  ];
  const catalog: Record<string, string> = getCatalogVersions(spec.kubernetes.version);
  const found = candidates.filter(([, versions]) => versions.length > 0);
  return Object.fromEntries(
    found.map(([name, versions]) => [
      name,
      [running[name as Component], catalog[name]].find((preferred = "") => versions.includes(preferred)) ??
        findNewest(versions),
    ]),
  );
}
