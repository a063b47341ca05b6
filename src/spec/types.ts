/** The value types that several sections share. Each call returns a new schema. */
import * as z from "zod";
import { annotate, field, parsed } from "./field.ts";
import { quoteValue, rejectValue } from "./problem.ts";
import { parseAddress, parseNetwork } from "./syntax.ts";

/** Where to find a secret when it is needed. The secret itself is never part of a Spec. */
export type SecretRef = { env: string } | { file: string };

type Text = z.ZodType<string, string>;

export const port = (): z.ZodInt => z.int().min(1).max(65535);
export const ipAddress = (): Text => parsed("IP address", parseAddress);
export const cidr = (): Text => parsed("CIDR", parseNetwork);

/** A mapping that is passed unchanged to another component. */
export const freeForm = (): z.ZodRecord<z.ZodString, z.ZodUnknown> => z.record(z.string(), z.unknown());

export function matching(typeName: string, pattern: RegExp, fix: string): Text {
  return parsed(typeName, (text) =>
    pattern.test(text) ? text : rejectValue(`${quoteValue(text)} is not a valid ${typeName}`, fix),
  );
}

export function flagValue(): Text {
  return parsed("text", (text) =>
    /\p{Cc}/u.test(text)
      ? rejectValue("the value contains a line break or control character", "Write it on one line.")
      : text,
  );
}

export function localPath(): Text {
  const path = parsed("path", (text) => {
    // An invalid path is often the content of a key file, so `text` is not echoed.
    if (text === "" || /\p{Cc}|-----BEGIN/u.test(text)) {
      rejectValue("the value is not a path", "Give the name of a file, not its content.");
    }
    if (/^~[^/]/.test(text)) rejectValue(`${quoteValue(text)} names another user's home`, "Write the path in full.");
    return text;
  });
  return annotate(path, { localPath: true });
}

export function secret(): z.ZodType<SecretRef, SecretRef> {
  const variable = matching("variable name", /^[a-z_]\w*$/i, "Use letters, digits and underscores.");
  const reference = z.union([
    z.strictObject({
      env: field(variable, { description: "The environment variable that holds the secret.", example: "MY_PASSWORD" }),
    }),
    z.strictObject({
      file: field(localPath(), { description: "The file that holds the secret.", example: "secrets/password" }),
    }),
  ]);
  return annotate(reference, { secret: true, typeName: "secret: { env: NAME } or { file: PATH }" });
}
