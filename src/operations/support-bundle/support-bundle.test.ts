import { mkdtempDisposableSync, readdirSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { extract } from "tar";
import { expect, test, vi } from "vitest";
import { parseSpec } from "../../blueprint/validate.ts";
import { ConnectionPool } from "../../inventory/connection-pool.ts";
import { PATHS } from "../../protocol/paths.ts";
import { buildClusterInput } from "../../spec/testing.ts";
import { supportBundle } from "./index.ts";

const spec = parseSpec(buildClusterInput({ ssh: { sudoPassword: { env: "SUDO_PASSWORD" } } }));

/** A host whose API server has `secrets`, or is down. */
function mockHost(secrets?: object[]) {
  const call = async (operation: string, input?: { path: string }) => {
    if (operation === "collectSupportFiles") return { "../../../a.log": "from-env from-secret from-host kube-system" };
    if (operation === "readFiles") return { [PATHS.secretValues]: '["from-host"]' };
    if (operation !== "sendKubeRequest" || !secrets) throw new Error("connection refused");
    return { status: 200, body: { items: input?.path.includes("secrets") ? secrets : [], metadata: {} } };
  };
  vi.spyOn(ConnectionPool.prototype, "login").mockImplementation(async ({ name }) => ({ name, call }));
  vi.stubEnv("SUDO_PASSWORD", "from-env");
}

test.each([
  [
    [{ data: { dsn: btoa("from-secret"), namespace: btoa("kube-system") } }],
    "[redacted] [redacted] [redacted] kube-system",
  ],
  [undefined, "[redacted] from-secret [redacted] kube-system"],
])("with the Secrets %j, a host's file is redacted and stays in the archive's directory", async (secrets, expected) => {
  mockHost(secrets);
  using directory = mkdtempDisposableSync(join(tmpdir(), "hawser-support-test-"));
  const output = join(directory.path, "a.tar.gz");
  const { nodes, missing } = await supportBundle(spec, { output });
  expect(nodes).toEqual(["cp-1"]);
  expect(missing.some((text) => text.includes("the values of Secrets"))).toBe(!secrets);
  await extract({ file: output, cwd: directory.path });
  expect(readFileSync(join(directory.path, "support-bundle/a.log"), "utf8")).toBe(expected);
  expect(readdirSync(join(directory.path, "support-bundle")).includes("cluster")).toBe(Boolean(secrets));
  await expect(supportBundle(spec, { output })).rejects.toThrow("exists");
});
