import { isUtf8 } from "node:buffer";
import { readFileSync, statSync } from "node:fs";
import { getErrorMessage, UsageError } from "../util/errors.ts";
import type { SecretRef } from "./index.ts";

function readLocalFile(path: string, subject: string): string {
  try {
    const bytes = readFileSync(path);
    // PowerShell's `>` writes UTF-16.
    return new TextDecoder(bytes[0] === 0xff ? "utf-16le" : "utf-8").decode(bytes);
  } catch (cause) {
    throw new UsageError(`${subject} cannot be read: ${getErrorMessage(cause)}`, {
      fix: "Correct its path in the cluster file.",
      cause,
    });
  }
}

export function readSecret(reference: SecretRef): string {
  if ("file" in reference) return readLocalFile(reference.file, "A secret").replace(/[\r\n]+$/, "");
  const value = process.env[reference.env];
  if (value) return value;
  throw new UsageError(`The secret $${reference.env} is not set.`, { fix: "Export it, then run again." });
}

/** Only the certificates: the result goes to every host and into plans, and the file may contain a private key. */
export function readCa(path: string, fieldName = "artifacts.caFile"): string {
  const certificates = readLocalFile(path, fieldName).match(/-+BEGIN CERTIFICATE-+[^-]+-+END CERTIFICATE-+/g);
  if (certificates) return `${certificates.join("\n").replace(/[ \t\r]*\n\s*/g, "\n")}\n`;
  throw new UsageError(`${fieldName} ${path} holds no PEM certificate.`, {
    fix: "Convert a binary one with `openssl x509 -inform der -in FILE`.",
  });
}

const MAX_HOST_FILE_BYTES = 2 ** 20;

/** The `source` of an entry in `hosts.files`, byte for byte. */
export function readHostFile(path: string): string {
  const reject = (reason: string, fix: string): never => {
    throw new UsageError(`The host file's source ${path} ${reason}`, { fix });
  };
  const readBytes = (): Buffer | undefined => {
    try {
      const stats = statSync(path);
      return stats.isFile() && stats.size <= MAX_HOST_FILE_BYTES ? readFileSync(path) : undefined;
    } catch (error) {
      return reject(`cannot be read: ${getErrorMessage(error)}`, "Correct its path in the cluster file.");
    }
  };
  const bytes = readBytes();
  if (bytes && isUtf8(bytes)) return bytes.toString();
  return reject(
    "is not a UTF-8 text file of at most 1 MiB",
    "List each file of a directory. Install a binary from a package.",
  );
}
