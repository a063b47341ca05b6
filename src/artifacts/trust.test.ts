import { expect, it } from "vitest";
import { fetchVerified } from "./fetch.ts";
import { checkDownloadTrust } from "./trust.ts";

it.each([
  ["http://mirror.example.org/kubelet", undefined, 1],
  ["HTTP://127.0.0.1.example.org/kubelet", undefined, 1],
  ["http://mirror.example.org/kubelet", "0".repeat(64), 0],
  ["https://mirror.example.org/kubelet", undefined, 0],
  ["http://127.0.0.1:8080/kubelet", undefined, 0],
  ["http://[::1]/kubelet", undefined, 0],
])("%s with the pin %s has %i errors", (url, sha256, errorCount) => {
  expect(checkDownloadTrust({ url, sha256 })).toHaveLength(errorCount);
});

it("rejects before any request", async () => {
  const artifact = { url: "http://mirror.invalid/kubelet", checksumUrl: "http://mirror.invalid/kubelet.sha256" };
  await expect(fetchVerified(artifact, "unused", { noProxy: [] }, AbortSignal.abort())).rejects.toThrow("plain HTTP");
});
