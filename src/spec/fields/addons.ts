import * as z from "zod";
import { field, parsed } from "../field.ts";
import { quoteValue, rejectValue } from "../problem.ts";
import { freeForm, localPath, matching } from "../types.ts";
import { credentials, parseBaseUrl } from "./artifacts.ts";
import { patches } from "./patches.ts";

const defineDnsLabel = (typeName: string, maxLength: number): z.ZodType<string, string> =>
  matching(
    typeName,
    new RegExp(`^[a-z\\d]([a-z\\d-]{0,${maxLength - 2}}[a-z\\d])?$`),
    `Use up to ${maxLength} lower-case letters, digits and hyphens, with no hyphen at either end.`,
  );

function parseRepository(text: string): string {
  if (!/^oci:\/\//i.test(text)) return parseBaseUrl(text);
  return parseBaseUrl(text.replace(/^oci/i, "https")).replace(/^https/, "oci");
}

function parseChartVersion(text: string): string {
  if (/^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$/.test(text)) return text;
  return rejectValue(`${quoteValue(text)} is not one exact version`, "Write all three numbers, such as 1.18.2.");
}

function parseSha256(text: string): string {
  const checksum = text.toLowerCase().replace(/^sha256:/, "");
  return /^[\da-f]{64}$/.test(checksum)
    ? checksum
    : rejectValue(`${quoteValue(text)} is not a SHA-256`, "Give its 64 hexadecimal digits.");
}

const addon = z.strictObject({
  name: field(defineDnsLabel("add-on name", 53), {
    description: "Names the add-on, and is a chart's release name.",
    example: "metrics",
  }),
  namespace: field(defineDnsLabel("namespace", 63).default("default"), {
    description: "For the objects that name no namespace. It is created if nothing else defines it.",
    example: "monitoring",
  }),
  path: field(localPath().optional(), {
    description: "A manifest, a directory of manifests, a chart's directory or a packaged chart, on this machine.",
    example: "addons/metrics",
  }),
  url: field(parsed("URL", parseBaseUrl).optional(), {
    description: "A manifest or a packaged chart to download.",
    example: "https://example.org/metrics/v1.2.3/install.yaml",
  }),
  repo: field(parsed("URL", parseRepository).optional(), {
    description: "The https:// or oci:// repository that holds `chart`.",
    example: "https://charts.example.org",
  }),
  username: field(credentials.username, {
    description: "The user to authenticate to `repo` as. An oci:// repository also takes its login from `registries`.",
    example: "hawser",
  }),
  password: field(credentials.password, {
    description: "Where to find that user's password.",
    example: { env: "CHARTS_PASSWORD" },
  }),
  chart: field(
    matching(
      "chart name",
      /^\w[\w.-]*$/,
      "Set only the chart name; its repository goes in `repo`, a directory in `path`.",
    ).optional(),
    { description: "A chart in `repo`.", example: "metrics-server" },
  ),
  version: field(parsed("version", parseChartVersion).optional(), {
    description: "The exact version of `chart`.",
    example: "3.13.0",
  }),
  sha256: field(parsed("SHA-256", parseSha256).optional(), {
    description: "The checksum of the file that `url` or `chart` names. Any other content is refused.",
    example: "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
  }),
  objects: field(z.array(freeForm()).optional(), {
    description: "Kubernetes objects, written in place. Secrets belong in a file, under `path`.",
    example: [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "greeting" }, data: { text: "hello" } }],
  }),
  values: field(freeForm().prefault({}), {
    description: "A chart's values. They are stored on control planes and shown by `render`.",
    example: { replicas: 2 },
  }),
  valuesFiles: field(z.array(localPath()).prefault([]), {
    description: "Files of values, which `values` overrides. They can hold secrets: only the Helm release stores them.",
    example: ["secrets/metrics.yaml"],
  }),
  patches: patches(),
  mirrorImages: field(z.boolean().default(false), {
    description: "Whether its images are pulled from `artifacts.registry`, like Hawser's own.",
    example: true,
  }),
});

export type AddonSpec = z.output<typeof addon>;

export const addons = field(z.array(addon).max(500).prefault([]), {
  description: "Your own manifests and Helm charts, each from one of `path`, `url`, `chart` and `objects`.",
  example: [{ name: "metrics", path: "addons/metrics" }],
});
