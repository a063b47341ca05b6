import * as z from "zod";
import { findMinorEntry, getDefaultKubernetesVersion } from "../../catalog/index.ts";
import { compareVersions } from "../../catalog/version.ts";
import { joinHostPort, splitHostPort } from "../../util/address.ts";
import { field, parsed } from "../field.ts";
import { PORTS } from "../ports.ts";
import { quoteValue, rejectValue } from "../problem.ts";
import { parseDnsName, parseFileMode, parseHost, parsePort } from "../syntax.ts";
import { ipAddress } from "../types.ts";
import { oidc } from "./oidc.ts";

export const OLDEST_MINOR = "1.31";
const EXAMPLE_VERSION = getDefaultKubernetesVersion();

/** Returns a minor version unchanged; `completeSpec` adds the catalog's patch. */
function parseVersion(text: string): string {
  const [, minor, patch = ""] = /^v?(1\.(?:0|[1-9]\d{0,2}))(\.(?:0|[1-9]\d{0,2}))?$/i.exec(text) ?? [];
  if (!minor) rejectValue(`${quoteValue(text)} is not a Kubernetes release`, `Write it as ${EXAMPLE_VERSION}.`);
  if (compareVersions(minor, OLDEST_MINOR) < 0) {
    rejectValue(`Kubernetes ${text} is too old`, `Use ${OLDEST_MINOR}.0 or later, such as ${EXAMPLE_VERSION}.`);
  }
  if (!patch && !findMinorEntry(minor)) {
    rejectValue(
      `this Hawser's catalog has no patch release of ${minor}`,
      `Write all three numbers, such as ${minor}.0.`,
    );
  }
  return minor + patch;
}

function parseEndpoint(text: string): string {
  const hostPort = text.replace(/^https:\/\//i, "").replace(/\/$/, "");
  if (/[/@]/.test(hostPort))
    rejectValue(`${quoteValue(text)} is not a host and port`, "Write it as api.example.org:6443.");
  const { host, port } = splitHostPort(hostPort);
  if (port === undefined && /^https:/i.test(text)) {
    rejectValue(`${quoteValue(text)} could mean port 443 or ${PORTS.api}`, "Add the port.");
  }
  return joinHostPort(parseHost(host), port === undefined ? PORTS.api : parsePort(port));
}

function parseSan(text: string): string {
  return text.startsWith("*.") ? `*.${parseDnsName(text.slice(2))}` : parseHost(text);
}

const settings = z.strictObject({
  version: field(parsed("version", parseVersion).optional(), {
    description: `The Kubernetes release, from ${OLDEST_MINOR} on. A minor alone means the catalog's patch of it.`,
    example: EXAMPLE_VERSION,
    derived: `the running one; for a new cluster the bundle's, or the newest that the plugin supports (${EXAMPLE_VERSION} for mesh)`,
  }),
  endpoint: field(parsed("host[:port]", parseEndpoint).optional(), {
    description: `Your own load balancer for the API; port ${PORTS.api} unless given. Without one, each node balances locally.`,
    example: "api.example.org:6443",
  }),
  virtualIp: field(ipAddress().optional(), {
    description:
      "An unused address on the control planes' link. It floats among them, for clients outside the cluster.",
    example: "198.51.100.10",
  }),
  sans: field(z.array(parsed("DNS name or IP address", parseSan)).prefault([]), {
    description: "More names and addresses for the API server's certificate.",
    example: ["api.example.org"],
  }),
  kubeconfigMode: field(parsed("file mode", parseFileMode).default("0600"), {
    description: "The mode of the admin kubeconfig on control planes. Whoever can read it controls the cluster.",
    example: "0640",
  }),
  cloudProvider: field(z.enum(["none", "external"]).default("none"), {
    description: "`external` leaves each node tainted until a cloud controller manager, which you install, sets it up.",
    example: "external",
  }),
  oidc,
});

export const kubernetes = field(settings.prefault({}), {
  description: "The Kubernetes release and its API server.",
  example: { version: EXAMPLE_VERSION },
});
