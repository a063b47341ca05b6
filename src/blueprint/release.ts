import type { Patch, SecretRef } from "../spec/index.ts";
import type { KubeObject, ObjectRef } from "../util/kube-object.ts";
import type { Settings } from "../util/merge.ts";
import { SYSTEM_NAMESPACE } from "./objects.ts";

/** Labels of a Helm release's Secret: the revision that Hawser made, and the digest of its chart, values and patches. */
export const REVISION_LABEL = "hawser.io/revision";
export const INPUTS_LABEL = "hawser.io/inputs";

export interface RepositoryChart {
  repo: string;
  chart: string;
  version: string;
  sha256?: string;
  login?: { username: string; password: SecretRef };
}

export type RemoteSource = { url: string; sha256?: string } | RepositoryChart;

/** A manifest or a chart. The type is detected from the content. */
export type ReleaseSource = RemoteSource | { path: string } | { objects: Settings[] };

/** Third-party objects: a plugin's upstream release, or an add-on. */
export interface Release {
  name: string;
  /** The default for objects without a namespace. */
  namespace: string;
  source: ReleaseSource;
  values: Settings;
  valuesFiles: string[];
  patches: Patch[];
  /** Whether its images come from `artifacts.registry`. */
  mirrorImages: boolean;
  /** Whether the cluster's own network depends on it. Such a chart is rendered, and never becomes a Helm release. */
  essential: boolean;
}

/** The objects of each release by release name, before patches are applied. */
export type Expansions = Record<string, KubeObject[]>;

export type ReleaseRef = Pick<Release, "name" | "namespace">;

export interface ExpandedReleases {
  /** A release that is missing here adds no objects. For a chart that Helm installs, its `crds/` directory. */
  releases?: Expansions;
  /** By add-on: the objects and hooks that Helm installs, with patches applied. */
  charts?: Record<string, KubeObject[]>;
}

/** The Secret in which Hawser 0.1.0 stored the values that a chart generated. */
export function getFormat1SecretRef(releaseName: string): ObjectRef {
  const metadata = { name: `hawser-release-${releaseName}`, namespace: SYSTEM_NAMESPACE };
  return { apiVersion: "v1", kind: "Secret", metadata };
}
