import { HawserError } from "../util/errors.ts";

const LOOPBACK_HOSTS = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** Over plain HTTP, whoever can change a file can change its checksum file too. */
export function checkDownloadTrust({ url, sha256 }: { url: string; sha256?: string }): HawserError[] {
  const { protocol, host, hostname, pathname } = new URL(url);
  if (sha256 || protocol !== "http:" || LOOPBACK_HOSTS.test(hostname)) return [];
  const message = `http://${host}${pathname} has no pinned SHA-256, so it is not downloaded over plain HTTP`;
  const fix =
    "Serve it over HTTPS, with artifacts.caFile for a private CA; or use a bundle, or a release that the catalog pins.";
  return [new HawserError(message, { fix })];
}

export function requireDownloadTrust(source: { url: string; sha256?: string }): void {
  const [error] = checkDownloadTrust(source);
  if (error) throw error;
}
