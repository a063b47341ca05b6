import * as z from "zod";
import { field, parsed } from "../field.ts";
import { quoteValue, rejectValue } from "../problem.ts";
import { localPath } from "../types.ts";
import { credentials, parseBaseUrl, parseRegistry } from "./artifacts.ts";

function parseRegistryHost(text: string): string {
  const host = parseRegistry(text);
  if (host.includes("/"))
    rejectValue(`${quoteValue(text)} has a path`, `A login is for a whole registry: ${host.split("/")[0]}.`);
  if (host.endsWith(".docker.io") || host === "hub.docker.com") {
    rejectValue(`${quoteValue(text)} is not how images name Docker Hub`, "Write docker.io.");
  }
  return host;
}

const registry = z.strictObject({
  mirrors: field(z.array(parsed("URL", parseBaseUrl)).max(20).optional(), {
    description: "Tried in order before the registry itself. A mirror's login and CA go in an entry for its own host.",
    example: ["https://mirror.example.org"],
  }),
  ...credentials,
  caFile: field(localPath().optional(), {
    description: "PEM certificates to trust for this host.",
    example: "registry-ca.pem",
  }),
});

const settings = z.record(parsed("host[:port]", parseRegistryHost), registry);

export const registries = field(settings.prefault({}), {
  description: "`mirrors`, `username`, `password` and `caFile` by registry, for Hawser's images and for every pod's.",
  example: { "docker.io": { username: "ops", password: { env: "HUB_PASSWORD" } } },
});
