import { readdirSync, readFileSync } from "node:fs";
import { Ajv } from "ajv";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { parseSpec, validate } from "../../blueprint/validate.ts";
import { formatCatalogPage } from "../../catalog/page.ts";
import { clusterSchema } from "../schema.ts";
import { buildClusterInput, CONTROL_PLANE } from "../testing.ts";
import { listAllFields } from "./catalog.ts";
import { explainField, formatField, formatSections } from "./explain.ts";
import { formatJsonSchema } from "./json-schema.ts";
import { formatReferencePage } from "./reference.ts";

const validateJsonSchema = new Ajv({ allowUnionTypes: true }).compile(JSON.parse(formatJsonSchema()));
const listErrors = (input) => validate(input).problems.filter(({ severity }) => severity === "error");

test.each([
  ["schema.json", formatJsonSchema],
  ["docs/reference.md", formatReferencePage],
  ["docs/catalog.md", formatCatalogPage],
])("%s is current; if not, run `npm run generate`", (file, generate) => {
  expect(readFileSync(file, "utf8")).toBe(generate());
});

test.each(listAllFields())("$path is described, and its example is of its type", (field) => {
  expect(field.description).toMatch(/\S.*\.$/);
  expect(field.example).toBeDefined();
  const example = parse(field.yaml);
  const input = buildClusterInput(example);
  // Alone, a field may lack a related field (a password, another plugin); its own value must never be rejected.
  expect(listSchemaErrors(input)).toEqual([]);
  expect(validateJsonSchema(input), JSON.stringify(validateJsonSchema.errors)).toBe(true);
  expect(explainField(field.path)).toEqual(field);
});

function listSchemaErrors(input) {
  return clusterSchema.safeParse(input).error?.issues ?? [];
}

describe("examples in the docs validate", () => {
  const pages = [".", "docs"].flatMap((directory) =>
    readdirSync(directory, { recursive: directory === "docs" })
      .filter((name) => name.endsWith(".md"))
      .map((name) => `${directory}/${name}`),
  );
  const sectionNames = formatSections().map(({ path }) => path);
  const blocks = pages.flatMap((page) =>
    [...readFileSync(page, "utf8").matchAll(/^ *```ya?ml\n(.*?)^ *```/gms)]
      .map(([, text]) => ({ page, text, keys: [...text.matchAll(/^([\w-]+):/gm)].map(([, key]) => key) }))
      // Kubernetes objects have a kind, and other tools' files are marked by a first line of "# Not cluster.yaml".
      .filter(
        ({ text, keys }) =>
          !keys.includes("kind") &&
          !text.startsWith("# Not cluster.yaml") &&
          keys.some((key) => sectionNames.includes(key)),
      ),
  );

  test.each(blocks)("$page: $keys", ({ text, keys }) => {
    const missing = Object.entries(buildClusterInput()).filter(([key]) => !keys.includes(key));
    const rest = missing.map(([key, value]) => `${key}: ${JSON.stringify(value)}\n`).join("");
    expect(listErrors(text + rest)).toEqual([]);
    expect(validateJsonSchema(parse(text + rest, { merge: true })), JSON.stringify(validateJsonSchema.errors)).toBe(
      true,
    );
  });
});

describe("the JSON Schema", () => {
  test.each([
    {
      nodes: {
        ...CONTROL_PLANE,
        roles: "Control-Plane",
        labels: { a: 1, b: true, c: null },
        taints: "a:PreferNoSchedule",
      },
    },
    { kubernetes: { version: "v1.34.3", kubeconfigMode: 640 }, dns: null, "x-anchors": [1] },
    { network: { podCidrs: "10.32.0.0/14", nodePrefix: 24, mtu: "AUTO", port: "4789", masquerade: "no" } },
    { ssh: { bastion: "off", sudoPassword: { file: "pw" } } },
    parseSpec(buildClusterInput({ ssh: { bastion: "j@jump:22" } })),
  ])("accepts the alternative spellings that validate does: %#", (fields) => {
    expect(listErrors(buildClusterInput(fields))).toEqual([]);
    expect(validateJsonSchema(buildClusterInput(fields))).toBe(true);
  });

  test.each([
    { name: undefined },
    { netwrok: {} },
    { network: { port: 0 } },
    { ssh: { sudoPassword: "x" } },
    { nodes: [{}] },
  ])("rejects %j", (fields) => expect(validateJsonSchema(buildClusterInput(fields))).toBe(false));
});

describe("explain", () => {
  test("prints type, default, description and example", () => {
    expect(formatField(explainField("dns.replicas"))).toBe(
      "dns.replicas\nHow many CoreDNS pods run.\n\nType:    integer from 1 to 1000\nDefault: 2\nExample:\n  dns:\n    replicas: 3",
    );
  });

  test.each([
    ["nodes[3].ssh.PORT", "nodes[].ssh.port"],
    ["nodes.0.roles[1]", "nodes[].roles"],
    ["overrides.kubelet.maxPods", "overrides.kubelet"],
  ])("finds %s", (path, expectedPath) => expect(explainField(path).path).toBe(expectedPath));

  test.each(["network.mut", "mtu"])("suggests a field for %s", (path) => {
    expect(() => explainField(path)).toThrow(expect.objectContaining({ fix: expect.stringContaining("network.mtu") }));
  });
});
