/** Which key names denote a secret. Each list extends the one before it. */

const CREDENTIAL_SUFFIXES = "password|passphrase|token|(?:private|api|secret_?access)_?key|client_?secret";
export const SECRET_SUFFIXES = [
  CREDENTIAL_SUFFIXES,
  "passwd|(?:secret|token|credential)s?|(?<![^-_.\\s\"'])(?:pass|pwd?|psk)",
  "(?:secret|access|private|api|user|client|certificate|ssh|auth)[-_]?key",
].join("|");

const CREDENTIAL_NAME = new RegExp(`(?:${CREDENTIAL_SUFFIXES})$`, "i");
const SECRET_NAME = new RegExp(`pass(?:word|wd|phrase)|(?:${SECRET_SUFFIXES})$`, "i");
const SECRET_ASSIGNMENT = new RegExp(
  `((?:${SECRET_SUFFIXES}|auth|authorization|key-data)["']?\\s*[=:]\\s*)(?![{[\\s]|true|false).+`,
  "gi",
);
const PASSWORD_IN_URL = /(:\/\/[^\s/:@]*:)[^\s/]+(?=@)/g;

/** For a chart's values, in which a key such as `existingSecret` holds only the name of a Secret. */
export function isCredentialName(name: string): boolean {
  return CREDENTIAL_NAME.test(name);
}

export function isSecretName(name: string): boolean {
  return SECRET_NAME.test(name);
}

/** For text that Hawser did not write, such as a file that it replaces. */
export function redactAssignments(text: string): string {
  return text.replace(SECRET_ASSIGNMENT, "$1(hidden)").replace(PASSWORD_IN_URL, "$1(hidden)");
}
