import { mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { parseSpec } from "../blueprint/validate.ts";
import { listKnownSecrets } from "./known-secrets.ts";
import { buildClusterInput } from "./testing.ts";

test("lists the secrets that a spec refers to or contains, and skips those that cannot be read", () => {
  using directory = mkdtempDisposableSync(join(tmpdir(), "hawser-secrets-"));
  writeFileSync(join(directory.path, "password"), "from-file\n");
  writeFileSync(join(directory.path, "values.yaml"), "db: { dsn: from-values-file, enabled: true }");
  vi.stubEnv("SUDO_PASSWORD", "from-env");
  const values = { adminPassword: "from-values", env: [{ name: "API_TOKEN", value: "from-pair" }], color: "green" };
  const input = buildClusterInput({
    ssh: { sudoPassword: { env: "SUDO_PASSWORD" } },
    registries: {
      "docker.io": { username: "ops", password: { file: "password" } },
      "quay.io": { username: "ops", password: { file: "missing" } },
    },
    addons: [{ name: "a", path: "chart", values, valuesFiles: ["values.yaml"] }],
  });
  const secrets = listKnownSecrets(parseSpec(input, { baseDir: directory.path })).filter(Boolean);
  expect(new Set(secrets)).toEqual(new Set(["from-env", "from-file", "from-values", "from-pair", "from-values-file"]));
});
