import { memoize, uniqBy } from "es-toolkit";
import type { Host } from "../agent/rpc/client.ts";
import { type Access, buildDownloadAccess, getRegistryLogins } from "../artifacts/access.ts";
import { openBundle, readBlob } from "../artifacts/bundle.ts";
import { getHostArtifact } from "../artifacts/catalog.ts";
import { checkDownloadTrust } from "../artifacts/trust.ts";
import type { Arch, Artifact, Bundle, BundleBlob, BundleFile } from "../artifacts/types.ts";
import { ARTIFACT_NAMES } from "../catalog/sources.ts";
import { getCacheName } from "../protocol/rpc.ts";
import type { Spec } from "../spec/index.ts";
import { listMirrors } from "../spec/registry-mirrors.ts";
import { readCa, readHostFile, readSecret } from "../spec/secrets.ts";
import { getVersions } from "../spec/versions.ts";
import { HawserError } from "../util/errors.ts";
import { type Blob, createFileBlob, uploadBlob } from "./upload.ts";

const REBUNDLE_FIX =
  "Make the bundle from this cluster file, with `hawser bundle`. For an existing cluster, set kubernetes.version first.";

/** Delivers releases and images to hosts: uploaded from the bundle if there is one, else downloaded by the hosts. */
export class ArtifactProvider {
  readonly secret = readSecret;
  /** The part of `Facts` that is read on this machine. */
  readonly localSources = { secret: readSecret, readCa, readFile: memoize(readHostFile) };
  readonly corporateCa: string | undefined;
  private readonly spec: Spec;
  readonly bundle: Bundle | undefined;

  private constructor(spec: Spec, bundle: Bundle | undefined) {
    this.spec = spec;
    this.bundle = bundle;
    this.corporateCa = spec.artifacts.caFile && readCa(spec.artifacts.caFile);
  }

  static async open(spec: Spec): Promise<ArtifactProvider> {
    return new ArtifactProvider(spec, spec.artifacts.bundle ? await openBundle(spec.artifacts.bundle) : undefined);
  }

  access(nodeNetworks?: string[]): Access {
    return buildDownloadAccess(this.spec, this, nodeNetworks);
  }

  getRuntimeArtifact(arch: Arch, version: string): Artifact {
    return getHostArtifact(this.spec, "node", arch, version);
  }

  get requestedRuntime(): string | undefined {
    return this.spec.versions.node;
  }

  /** The Node.js version for a host that has no runtime. */
  getDefaultRuntime(): string {
    return this.bundle?.files.find(({ name }) => name === "node")?.version ?? getVersions(this.spec).node;
  }

  /** The version that is actually installed. A bundle's etcd tools are used for any `artifacts.images.etcd`. */
  getVersion = ({ name, arch, version }: Artifact): string => {
    const hasCustomEtcdImage = name === ARTIFACT_NAMES.etcd && this.spec.artifacts.images.etcd;
    return (
      (hasCustomEtcdImage && this.bundle?.files.find((file) => file.name === name && file.arch === arch)?.version) ||
      version
    );
  };

  /** An error for each of `artifacts` that the bundle lacks or, without one, that cannot be downloaded safely. */
  findMissing(artifacts: Artifact[]): HawserError[] {
    const { bundle } = this;
    const distinct = uniqBy(artifacts, ({ name, arch }) => `${name} ${arch}`);
    if (!bundle) return distinct.flatMap(checkDownloadTrust);
    return distinct.flatMap((artifact) => (findFile(bundle, artifact) ? [] : createNotInBundleError(bundle, artifact)));
  }

  async getBlob(artifact: Artifact): Promise<Blob> {
    if (this.bundle) return createBundleBlob(this.bundle, requireFile(this.bundle, artifact));
    const { downloadFile } = await import("../artifacts/download.ts");
    return createFileBlob(await downloadFile(artifact, this.access()));
  }

  async fetchArtifact(host: Host, artifact: Artifact, nodeNetworks: string[]): Promise<void> {
    if (this.bundle) await uploadBlob(host, getCacheName(artifact), await this.getBlob(artifact));
    else await host.call("download", { artifact, access: this.access(nodeNetworks) });
  }

  async fetchImage(host: Host, reference: string, arch: Arch): Promise<void> {
    if (!this.bundle) {
      const [registry = ""] = reference.split("/");
      const login = getRegistryLogins(this.spec, this)[registry];
      const pullWithLogin = (): Promise<void> => host.call("pullImage", { reference, login });
      if (!login || listMirrors(this.spec, registry).length === 0) return pullWithLogin();
      // A request's login disables those in containerd's configuration, which the host may not have yet.
      return host.call("pullImage", { reference }).catch((error) => pullWithLogin().catch(() => Promise.reject(error)));
    }
    const image = this.bundle.images.find((image) => image.reference === reference && image.arch === arch);
    if (!image) throw new HawserError(`the bundle has no image ${reference} for ${arch}`, { fix: REBUNDLE_FIX });
    await uploadBlob(host, image.sha256, createBundleBlob(this.bundle, image));
    await host.call("importImage", { name: image.sha256, reference });
  }
}

function findFile(bundle: Bundle, { name, arch, version }: Artifact): BundleFile | undefined {
  return bundle.files.find((file) => file.name === name && file.arch === arch && file.version === version);
}

function createNotInBundleError(bundle: Bundle, { name, arch, version }: Artifact): HawserError {
  const other = bundle.files.find((file) => file.name === name && file.arch === arch);
  const message = `The bundle ${bundle.path} has no ${name} ${version} for ${arch}${other ? `, only ${other.version}` : ""}.`;
  return new HawserError(message, { fix: REBUNDLE_FIX });
}

function requireFile(bundle: Bundle, artifact: Artifact): BundleFile {
  const file = findFile(bundle, artifact);
  if (!file) throw createNotInBundleError(bundle, artifact);
  return file;
}

function createBundleBlob(bundle: Bundle, blob: BundleBlob): Blob {
  return { sha256: blob.sha256, size: blob.size, read: () => readBlob(bundle, blob) };
}
