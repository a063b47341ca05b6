import { expect, test } from "vitest";
import { explainSshFailure, UnreachableError } from "./errors.ts";

const explainStderr = (stderr: string) => explainSshFailure(stderr, { address: "h" });

// The lab tests cover Debian's messages. These are the messages of other systems.
test.each([
  ["sh: line 1: exec: sudo: not found", "sudo is not installed"],
  ["ops is not in the sudoers file.  This incident will be reported.", "may not use sudo"],
  ["sudo-rs: I'm sorry ops. I'm afraid I can't do that", "may not use sudo"],
  ["ops@h: Permission denied (publickey,gssapi-keyex,gssapi-with-mic).", "the host rejected the SSH key"],
  ["Received disconnect from h port 22:2: Too many authentication failures", "the host rejected the SSH key"],
  [
    "@ WARNING: UNPROTECTED PRIVATE KEY FILE! @\r\nops@h: Permission denied (publickey).",
    "other users can read the file",
  ],
  ["WARNING: Your password has expired.\nPassword change required but no TTY available.", "password has expired"],
  ["node: /lib64/libc.so.6: version `GLIBC_2.28' not found (required by node)", "the host's C library is too old"],
  ["curl: (7) Failed to connect: Connection refused\ncould not download https://x", "a download failed"],
  ["curl: (28) Operation timed out\ncould not download https://x", "a download failed"],
])("%j is a configuration error, not an unreachable host", (stderr, cause) => {
  expect(explainStderr(stderr).message).toContain(cause);
  expect(explainStderr(stderr)).not.toBeInstanceOf(UnreachableError);
});

test.each([
  "ssh: connect to host h port 22: Connection timed out",
  "ssh: Could not resolve hostname h: Name or service not known",
  "Timeout, server h not responding.",
  "kex_exchange_identification: read: Connection reset by peer",
])("%j is an unreachable host", (stderr) => expect(explainStderr(stderr)).toBeInstanceOf(UnreachableError));

test("an unknown failure is quoted, and is not classified as an unreachable host", () => {
  expect(explainStderr("Illegal instruction").message).toBe("the connection to h ended (Illegal instruction)");
  expect(explainStderr("")).not.toBeInstanceOf(UnreachableError);
});
