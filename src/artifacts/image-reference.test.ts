import { expect, test } from "vitest";
import { getRepositoryUrl, listImportNames, parseImageReference } from "./image-reference.ts";

const DIGEST = `sha256:${"a".repeat(64)}`;

test.each([
  ["busybox", "registry-1.docker.io/v2/library/busybox", ["docker.io/library/busybox:latest"]],
  ["docker.io/haproxy:3.2", "registry-1.docker.io/v2/library/haproxy", ["docker.io/library/haproxy:3.2"]],
  ["flannel/flannel:v1", "registry-1.docker.io/v2/flannel/flannel", ["docker.io/flannel/flannel:v1"]],
  ["registry.k8s.io/pause:3.10", "registry.k8s.io/v2/pause", ["registry.k8s.io/pause:3.10"]],
  ["[2001:db8::1]:5000/a/b:1", "[2001:db8::1]:5000/v2/a/b", ["[2001:db8::1]:5000/a/b:1"]],
  [`quay.io/a/b:1@${DIGEST}`, "quay.io/v2/a/b", [`quay.io/a/b:1@${DIGEST}`, `quay.io/a/b@${DIGEST}`]],
])("%s", (text, url, names) => {
  const image = parseImageReference(text);
  expect([getRepositoryUrl(image), listImportNames(image)]).toEqual([`https://${url}`, names]);
});

test.each(["", "a.org/../b:1", "a.org/B:1", "a.org/b@sha256:12", "a.org/b:1 "])("rejects %j", (text) => {
  expect(() => parseImageReference(text)).toThrow("is not an image reference");
});
