import * as z from "zod";
import { field, parsed } from "../field.ts";
import { quoteValue, rejectValue } from "../problem.ts";
import { flagValue, localPath, matching } from "../types.ts";
import { parseBaseUrl } from "./artifacts.ts";

/** Returns `text` unchanged, since the API server compares it with each token's `iss` claim byte for byte. */
function parseIssuerUrl(text: string): string {
  if (parseBaseUrl(text).endsWith("/.well-known/openid-configuration"))
    rejectValue(`${quoteValue(text)} is the discovery document's URL`, "Write the `issuer` that the document names.");
  if (text.startsWith("https://")) return text;
  return rejectValue(`${quoteValue(text)} is not an https URL`, "The API server accepts no other issuer.");
}

const defineName = (typeName: string): z.ZodType<string, string> =>
  matching(typeName, /^\P{Cc}+$/u, "Write it on one line, as the identity provider shows it.");

const settings = z.strictObject({
  issuerUrl: field(parsed("URL", parseIssuerUrl), {
    description: "The provider, exactly as in the `iss` claim of its tokens.",
    example: "https://id.example.org",
  }),
  clientId: field(defineName("client ID"), {
    description: "The audience that a token must have.",
    example: "kubernetes",
  }),
  caFile: field(localPath().optional(), {
    description: "PEM certificates to trust for the provider, in place of the system's.",
    example: "oidc-ca.crt",
  }),
  usernameClaim: field(defineName("claim name").default("sub"), {
    description: "The claim that holds the user's name.",
    example: "email",
  }),
  usernamePrefix: field(flagValue().default("oidc:"), {
    description: 'Prepended to the user\'s name, so that it cannot equal another identity. `""` for none.',
    example: "corp:",
  }),
  groupsClaim: field(defineName("claim name").optional(), {
    description: "The claim that holds the user's groups. Without it, a token grants no group.",
    example: "groups",
  }),
  groupsPrefix: field(flagValue().default("oidc:"), {
    description: 'Prepended to each group, so that it cannot equal one such as `system:masters`. `""` for none.',
    example: "corp:",
  }),
  requiredClaims: field(z.record(defineName("claim name"), flagValue()).prefault({}), {
    description: "Claims that a token must have, with these values.",
    example: { hd: "example.org" },
  }),
});

export type OidcSpec = z.output<typeof settings>;

export const oidc = field(settings.optional(), {
  description: "Lets users authenticate to the API with ID tokens of an OpenID Connect provider.",
  example: { issuerUrl: "https://id.example.org", clientId: "kubernetes" },
});
