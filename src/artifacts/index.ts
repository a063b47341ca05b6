export { type BundleContents, openBundle, readBlob, writeBundle } from "./bundle.ts";
export { collectBundle, type RequiredArtifacts } from "./collect.ts";
export { type DownloadSettings, downloadFile } from "./download.ts";
export type { Arch, Artifact, Bundle, BundleBlob, BundleFile, BundleImage } from "./types.ts";
