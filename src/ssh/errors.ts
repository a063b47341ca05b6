import { type ErrorCode, HawserError } from "../util/errors.ts";

/** No response, as from a powered-off host. Any other failure is an error that the user must correct. */
export class UnreachableError extends HawserError {
  protected static override readonly defaultCode: ErrorCode = "host-unreachable";
}

interface Cause {
  pattern: RegExp;
  message: string;
  fix: string;
}

const CAUSES: Cause[] = [
  {
    pattern: /HOST IDENTIFICATION HAS CHANGED|Host key for .* has changed/,
    message: "the host key has changed",
    fix: "If the host was rebuilt, run `hawser up --replace NAME`, or correct hostKey or known_hosts. If not, someone may be intercepting the connection.",
  },
  {
    pattern: /Host key verification failed/,
    message: "the host key is unknown",
    fix: "Add the key to known_hosts, or pin it with hostKey.",
  },
  {
    pattern: /UNPROTECTED PRIVATE KEY FILE/,
    message: "ssh ignores the key, because other users can read the file",
    fix: "Run `chmod 600` on the key file.",
  },
  {
    pattern: /Permission denied \(|Too many authentication failures/,
    message: "the host rejected the SSH key",
    fix: "Check the user and key under ssh. A key with a passphrase must be loaded into the SSH agent.",
  },
  {
    pattern: /must have a tty|no tty present/,
    message: "sudo is set to `requiretty`",
    fix: "Add `Defaults:USER !requiretty` to sudoers, or log in as root.",
  },
  {
    pattern: /sudo: (command )?not found/,
    message: "the user is not root, and sudo is not installed",
    fix: "Install sudo, or log in as root.",
  },
  {
    pattern: /not in the sudoers|not allowed to (execute|run sudo)|may not run sudo|afraid I can't do that/,
    message: "the user may not use sudo",
    fix: "Allow the user all commands in sudoers, or log in as root.",
  },
  { pattern: /No space left/i, message: "the disk is full", fix: "Free some space under /opt and /var/lib." },
  {
    pattern: /\/opt\/.*Read-only file system/,
    message: "/opt is read-only",
    fix: "Hawser and the CNI plugins are installed there. Make it writable.",
  },
  {
    pattern: /version .GLIBC(XX)?_[\d.]+' not found/,
    message: "the host's C library is too old for the agent",
    fix: "Use a distribution with glibc 2.28 or later.",
  },
  {
    pattern: /password has expired|Password change required/i,
    message: "the user's password has expired",
    fix: "Log in once by hand, and change it.",
  },
  {
    pattern: /is mounted noexec/,
    message: "/opt is mounted `noexec`",
    fix: "Hawser and the CNI plugins run from there. Remount it with exec.",
  },
  {
    pattern: /does not match its checksum/,
    message: "a download is damaged",
    fix: "Replace the copy in the bundle, mirror or proxy that served it.",
  },
  {
    pattern: /could not download/,
    message: "a download failed",
    fix: "Check connectivity to that server, or set artifacts.proxy, artifacts.mirrors, artifacts.caFile or artifacts.bundle.",
  },
  {
    pattern: /ssh could not be started/,
    message: "OpenSSH is not installed on this machine",
    fix: "Install the OpenSSH client.",
  },
];

const UNREACHABLE_PATTERN =
  /timed out|No route to host|Connection (refused|reset|closed)|unreachable|Could not resolve|open failed|not responding|Broken pipe|forwarding failed|Session open refused/i;

/** Maps the `stderr` of ssh, sudo and the bootstrap script to a cause and a fix. */
export function explainSshFailure(stderr: string, { address }: { address: string }): HawserError {
  const lastLines = stderr
    .split(/\r?\n/)
    .filter((line) => line && !line.startsWith("@"))
    .slice(-2)
    .join("; ");
  const cause = CAUSES.find(({ pattern }) => pattern.test(stderr));
  if (cause) return new HawserError(`${cause.message} (${lastLines})`, { fix: cause.fix, code: "ssh-failed" });
  if (UNREACHABLE_PATTERN.test(stderr)) {
    return new UnreachableError(`SSH to ${address} failed (${lastLines})`, {
      fix: "Check that it is on, and its address and ssh.port.",
    });
  }
  return new HawserError(`the connection to ${address} ended${lastLines && ` (${lastLines})`}`, {
    fix: "Run again; the next run resumes from this step.",
    code: "ssh-failed",
  });
}
