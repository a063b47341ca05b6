/** Reads and edits the Secrets in which Helm stores the revisions of a release. */
import { gunzipSync, gzipSync } from "node:zlib";
import { sortBy } from "es-toolkit";
import { INPUTS_LABEL, REVISION_LABEL, type ReleaseRef } from "../blueprint/release.ts";
import { type Kube, withQuery } from "../kube/client.ts";
import { toYaml } from "../util/formats.ts";
import type { KubeObject } from "../util/kube-object.ts";
import { parseManifest } from "./manifest.ts";

interface ReleaseRecord {
  version: number;
  info: { status: string };
  /** The user-supplied values. */
  config?: unknown;
  manifest?: string;
  hooks?: { manifest: string }[];
}

export interface Revision {
  number: number;
  status: string;
  /** False if the user's own Helm made it. */
  isByHawser: boolean;
  inputDigest?: string;
  values: unknown;
  objects: KubeObject[];
  hooks: KubeObject[];
  secret: KubeObject;
}

function decodeRecord({ data }: KubeObject): ReleaseRecord {
  return JSON.parse(gunzipSync(Buffer.from(atob(Object(data).release), "base64")).toString());
}

function toRevision(secret: KubeObject): Revision {
  const { version, info, config, manifest = "", hooks = [] } = decodeRecord(secret);
  const { name, labels = {} } = secret.metadata;
  const parseObjects = (text: string): KubeObject[] => parseManifest(text, name, { uniqueKeys: false });
  // Helm copies labels to the next revision, so the number shows whether they were set for this one.
  const isByHawser = labels[REVISION_LABEL] === String(version);
  return {
    number: version,
    status: info.status,
    isByHawser,
    inputDigest: isByHawser ? labels[INPUTS_LABEL] : undefined,
    values: config,
    objects: parseObjects(manifest),
    hooks: hooks.flatMap((hook) => parseObjects(hook.manifest)),
    secret: { ...secret, apiVersion: "v1", kind: "Secret" },
  };
}

/** The revisions whose objects may exist, newest first: the deployed one, and the unfinished or failed ones after it. */
export async function listActiveRevisions(kube: Kube, { name, namespace }: ReleaseRef): Promise<Revision[]> {
  const labelSelector = `owner=helm,name=${name},status!=superseded`;
  const secrets = await kube.list<KubeObject>(withQuery(`/api/v1/namespaces/${namespace}/secrets`, { labelSelector }));
  const sorted = sortBy(secrets, [({ metadata }) => -Number(metadata.labels?.version)]);
  const deployedIndex = sorted.findIndex(({ metadata }) => metadata.labels?.status === "deployed");
  return sorted.slice(0, deployedIndex + 1 || undefined).map(toRevision);
}

export async function updateRevision(
  kube: Kube,
  revision: Revision,
  { status = revision.status, objects }: Partial<Pick<Revision, "status" | "objects">>,
): Promise<void> {
  const record = decodeRecord(revision.secret);
  const updated = { ...record, info: { ...record.info, status }, ...(objects && { manifest: toYaml(...objects) }) };
  await kube.patchObject(revision.secret, {
    metadata: { labels: { status } },
    data: { release: btoa(gzipSync(JSON.stringify(updated)).toString("base64")) },
  });
}
