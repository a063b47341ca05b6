import type { Problem } from "../spec/index.ts";

export interface ImportOptions {
  /** The cluster's name. Where manifests contain several clusters, it also selects one. */
  name?: string;
  /** For files that list no hosts: each is `ADDRESS` or `NAME=ADDRESS`. */
  controlPlanes?: string[];
  workers?: string[];
  /** `sshUser` and `sshKey` override the values in the files. */
  sshUser?: string;
  sshKey?: string;
  /** Where the caller will save `addons`. With it, the cluster refers to that file. */
  addonsFile?: string;
}

/** `high`: the cluster loses a function or needs an edit. `low`: a setting that Hawser has no equivalent of. */
export const IMPORTANCES = ["high", "normal", "low"] as const;
export type Importance = (typeof IMPORTANCES)[number];

/** A setting that was not carried over, or was changed. It never contains a secret. */
export interface ImportNote {
  /** In the other tool's terms, such as `nodes[2].docker_socket`; empty for the import as a whole. */
  setting: string;
  file?: string;
  line?: number;
  message: string;
  importance: Importance;
}

export interface ImportResult {
  /** The text of cluster.yaml. */
  yaml: string;
  /** Most important first. */
  notes: ImportNote[];
  /** Whether `yaml` is valid. If not, `problems` lists the errors. */
  ok: boolean;
  problems: Problem[];
  /** With `addonsFile`: the manifests that were inline in the source. They may contain secrets. */
  addons?: string;
}
