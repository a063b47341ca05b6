import * as z from "zod";
import { isAddress, isCidr, joinHostPort, splitHostPort } from "../../util/address.ts";
import { field, parsed } from "../field.ts";
import { quoteValue, rejectValue } from "../problem.ts";
import { parseHost, parsePort } from "../syntax.ts";
import { localPath, matching, secret } from "../types.ts";

const REPOSITORY_PART = /^[a-z\d]+(?:(?:\.|__?|-+)[a-z\d]+)*$/;

function rejectCredentials(text: string): void {
  if (!text.includes("@")) return;
  rejectValue(
    "credentials cannot be part of the address, which is stored on hosts and shown in plans",
    "Remove them. A proxy or registry takes `username`, and `password: { env: NAME }`.",
  );
}

/** Returns the URL without a trailing slash. */
export function parseBaseUrl(text: string): string {
  rejectCredentials(text);
  // A query often contains a token, so `text` is not echoed.
  if (/[?#]/.test(text)) rejectValue("a base URL cannot have a query or a fragment", "Remove the part from ? or # on.");
  if (text.length > 2000 || !/^https?:\/\/[\w[][\w.~:/%+[\]-]*$/i.test(text) || !URL.canParse(text)) {
    rejectValue(`${quoteValue(text)} is not an http or https URL`, "Write it as https://host[:port][/path].");
  }
  return new URL(text).href.replace(/\/+$/, "");
}

function parseProxyUrl(text: string): string {
  const url = parseBaseUrl(text);
  const { origin } = new URL(url);
  return url === origin ? url : rejectValue(`${quoteValue(text)} has a path, which a proxy cannot`, `Write ${origin}.`);
}

export function parseRegistry(text: string): string {
  rejectCredentials(text);
  const [server = "", ...prefix] = text.replace(/\/$/, "").split("/");
  if (text.length > 200 || !prefix.every((part) => REPOSITORY_PART.test(part))) {
    rejectValue(
      `${quoteValue(text)} is not a registry`,
      "Write host[:port][/prefix], in lower case and without https://.",
    );
  }
  const { host, port } = splitHostPort(server);
  const name = parseHost(host);
  if (port === undefined && name !== "localhost" && !/^[^:]+\./.test(name)) {
    rejectValue(
      `${quoteValue(text)} would not be read as a registry in an image's name`,
      "Use a full DNS name, or add the port.",
    );
  }
  return [port === undefined ? name : joinHostPort(name, parsePort(port)), ...prefix].join("/");
}

export function parseImage(text: string): string {
  const [, repository] = /^([^@]+\/[^@:/]+):\w[\w.-]{0,127}(?:@sha256:[\da-f]{64})?$/.exec(text.slice(0, 500)) ?? [];
  if (!repository || text.length > 500) {
    rejectValue(
      `${quoteValue(text)} is not a full image reference with a tag`,
      "Write it as registry.example.org/name:1.2.3.",
    );
  }
  return parseRegistry(repository) + text.slice(repository.length);
}

function parseEtcdImage(text: string): string {
  const image = parseImage(text);
  if (/\/etcd:[\w.-]+$/.test(image)) return image;
  return rejectValue(
    `${quoteValue(text)} does not end in /etcd:TAG, as kubeadm requires`,
    "Copy the image to such a name.",
  );
}

function parseNoProxy(text: string): string {
  if (isAddress(text) || isCidr(text) || /^(\*|(\*?\.)?\w[\w.-]*(:\d+)?)$/.test(text)) return text;
  return rejectValue(
    `${quoteValue(text)} is not a host, domain or CIDR`,
    "Give each its own entry: [.example.org, 10.0.0.0/8].",
  );
}

export const credentials = {
  username: field(
    matching("user name", /^[^\p{Cc}:]+$/u, "A user name cannot contain a colon or a line break.").optional(),
    {
      description: "The user to authenticate as.",
      example: "hawser",
    },
  ),
  password: field(secret().optional(), {
    description: "Where to find that user's password.",
    example: { env: "ARTIFACTS_PASSWORD" },
  }),
};

function defineMirror(upstream: string, name: string): z.ZodOptional<z.ZodType<string, string>> {
  return field(parsed("URL", parseBaseUrl).optional(), {
    description: `The base URL that replaces ${upstream}.`,
    example: `https://mirror.example.org/${name}`,
  });
}

function defineImage(
  description: string,
  example: string,
  parse = parseImage,
): z.ZodOptional<z.ZodType<string, string>> {
  return field(parsed("image", parse).optional(), { description, example: `registry.example.org/${example}` });
}

const mirrors = z.strictObject({
  kubernetes: defineMirror("https://dl.k8s.io", "kubernetes"),
  github: defineMirror("https://github.com", "github"),
  node: defineMirror("https://nodejs.org/dist", "node"),
  helm: defineMirror("https://get.helm.sh", "helm"),
});

const registry = z.strictObject({
  host: field(parsed("host[:port][/prefix]", parseRegistry), {
    description: "The registry, with an optional path under which the images lie.",
    example: "registry.example.org:5000/mirror",
  }),
  ...credentials,
});

const proxy = z.strictObject({
  url: field(parsed("URL", parseProxyUrl), {
    description: "The proxy, without credentials.",
    example: "http://proxy.example.org:3128",
  }),
  ...credentials,
  noProxy: field(z.array(parsed("host, domain or CIDR", parseNoProxy)).prefault([]), {
    description: "What else to reach directly. The cluster's own addresses and names are added for you.",
    example: [".example.org"],
  }),
});

const images = z.strictObject({
  pause: defineImage("The pod sandbox image.", "pause:3.10.2"),
  etcd: defineImage("The etcd image. kubeadm requires that it end in `/etcd:TAG`.", "etcd:3.7.5-0", parseEtcdImage),
  coredns: defineImage("The CoreDNS image.", "coredns:v1.14.7"),
  haproxy: defineImage("The image of the API balancer on each node.", "haproxy:3.2"),
  probe: defineImage(
    "The image of the pods that `hawser check` and `storage.localPath` start. It must hold BusyBox.",
    "busybox:1.37.0",
  ),
  traefik: defineImage("The image of the ingress controller.", "traefik:v3.7.23"),
  metricsServer: defineImage("The metrics-server image.", "metrics-server:v0.9.2"),
  localPath: defineImage("The local-path-provisioner image.", "local-path-provisioner:v0.0.39"),
});

const settings = z.strictObject({
  bundle: field(localPath().optional(), {
    description: "An archive made by `hawser bundle`, to install from with no network.",
    example: "hawser-bundle.tar",
  }),
  mirrors: field(mirrors.prefault({}), {
    description: "Servers that stand in for the publishers' download sites.",
    example: { kubernetes: "https://mirror.example.org/kubernetes" },
  }),
  registry: field(registry.optional(), {
    description: "A registry from which all of Hawser's images are pulled, under their upstream paths.",
    example: { host: "registry.example.org" },
  }),
  caFile: field(localPath().optional(), {
    description: "PEM certificates to trust for mirrors, the registry and the proxy.",
    example: "corporate-ca.pem",
  }),
  proxy: field(proxy.optional(), {
    description: "An HTTP proxy for downloads and image pulls.",
    example: { url: "http://proxy.example.org:3128" },
  }),
  images: field(images.prefault({}), {
    description: "Replacements for single images, each a full reference with a tag.",
    example: { pause: "registry.example.org/pause:3.10.2" },
  }),
});

export const artifacts = field(settings.prefault({}), {
  description: "Where programs and images come from.",
  example: { registry: { host: "registry.example.org" } },
});
