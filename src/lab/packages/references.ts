import { PROBE_IMAGE } from "../../artifacts/catalog.ts";

/** Substitutes for the cluster's images, named after their actual contents. */
export const LAB_IMAGES = {
  pause: "hawser.test/debian/busybox-pause:1.37.0",
  etcd: "hawser.test/debian/etcd:3.5.16",
  coredns: "hawser.test/conda-forge/coredns:1.8.4",
  haproxy: "hawser.test/debian/haproxy:3.0",
};

export const BUSYBOX_IMAGE = PROBE_IMAGE;
export const TRAEFIK_IMAGE = "docker.io/library/traefik:v3.7.1";

/** The `artifacts.images` of a lab whose bundle is built from packages. */
export const LAB_IMAGE_SETTINGS = { ...LAB_IMAGES, traefik: TRAEFIK_IMAGE };

export function getImageVersion(reference: string): string {
  return reference.replace(/^.*:v?/, "");
}
