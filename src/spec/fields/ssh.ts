import * as z from "zod";
import { splitHostPort } from "../../util/address.ts";
import { field, parsed } from "../field.ts";
import { quoteValue, rejectValue } from "../problem.ts";
import { parsePort, parseSshHost } from "../syntax.ts";
import { localPath, port, secret } from "../types.ts";

export const EXAMPLE_HOST_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

function parseUser(text: string): string {
  if (/^\w[\w.@-]{0,127}$/.test(text)) return text;
  return rejectValue(
    `${quoteValue(text)} is not a valid user name`,
    "Use letters, digits, '_', '.', '@' and '-', not '-' first.",
  );
}

/** Parses a line of a `.pub` file, known_hosts or `ssh-keyscan`, and keeps the type and the key. */
function parseHostKey(text: string): string {
  const words = text.split(/\s+/);
  const start = words.findIndex((word) => /^(ssh-(ed25519|rsa)|ecdsa-sha2-nistp(256|384|521))$/.test(word));
  const [type = "", key = ""] = start === 0 || start === 1 ? words.slice(start) : [];
  if (text.includes("\n") || !/^[a-z\d+/]+={0,2}$/i.test(key) || !isCompleteKey(type, Buffer.from(key, "base64"))) {
    rejectValue(
      "the value is not one complete public host key",
      "Copy the line in the host's /etc/ssh/ssh_host_ed25519_key.pub.",
    );
  }
  return `${type} ${key}`;
}

/** A key is a series of length-prefixed strings, of which the first names its type. */
function isCompleteKey(type: string, key: Buffer): boolean {
  let [offset, partCount] = [0, 0];
  for (; offset + 4 <= key.length; partCount++) offset += 4 + key.readUInt32BE(offset);
  const expectedPartCount = type === "ssh-ed25519" ? 2 : 3;
  return (
    offset === key.length && partCount === expectedPartCount && key.toString("latin1", 4, 4 + type.length) === type
  );
}

export const hostKey = (): z.ZodType<string, string> => parsed("public key", parseHostKey);
export const sshHost = (): z.ZodType<string, string> => parsed("host", parseSshHost);

const bastion = z.strictObject({
  address: field(sshHost(), {
    description: "The bastion's IP address, DNS name or ssh_config alias.",
    example: "jump.example.org",
  }),
  user: field(parsed("user name", parseUser).optional(), {
    description: "The user to log in to the bastion as.",
    example: "jump",
    derived: "from ~/.ssh/config",
  }),
  port: field(port().optional(), {
    description: "The bastion's SSH port.",
    example: 2222,
    derived: "from ~/.ssh/config",
  }),
  key: field(localPath().optional(), { description: "The private key for the bastion.", example: "~/.ssh/jump" }),
  hostKey: field(hostKey().optional(), { description: "Pins the bastion's host key.", example: EXAMPLE_HOST_KEY }),
});

export type Bastion = z.output<typeof bastion>;

function parseBastion(text: string): Bastion {
  const atIndex = text.lastIndexOf("@");
  const user = text.slice(0, Math.max(atIndex, 0));
  if (user.includes(":"))
    rejectValue("a bastion address cannot contain a scheme or a password", "Write [user@]host[:port].");
  const { host, port } = splitHostPort(text.slice(atIndex + 1));
  return {
    address: parseSshHost(host),
    ...(atIndex < 0 ? {} : { user: parseUser(user) }),
    ...(port === undefined ? {} : { port: parsePort(port) }),
  };
}

/** Without defaults, so that a node's settings can be merged into the cluster's. */
export const sshOverrides = z.strictObject({
  user: field(parsed("user name", parseUser).optional(), {
    description: "The user to log in as: root, or one who may use sudo.",
    example: "ops",
    derived: "from ~/.ssh/config",
  }),
  port: field(port().optional(), { description: "The SSH port.", example: 22, derived: "from ~/.ssh/config" }),
  key: field(localPath().optional(), {
    description: "The private key file.",
    example: "~/.ssh/id_ed25519",
    derived: "from the SSH agent and ~/.ssh/config",
  }),
  knownHosts: field(localPath().optional(), {
    description: "The file in which host keys are looked up and recorded.",
    example: "known_hosts",
    derived: "from ~/.ssh/config",
  }),
  hostKeyChecking: field(z.enum(["accept-new", "strict"]).optional(), {
    description: "`accept-new` records the key of an unknown host; `strict` refuses it. A changed key is always fatal.",
    example: "strict",
    derived: "accept-new",
  }),
  sudoPassword: field(secret().optional(), {
    description: "Where to find the password, if sudo asks for one.",
    example: { env: "SUDO_PASSWORD" },
  }),
  bastion: field(z.union([z.literal(false), parsed("[user@]host[:port]", parseBastion), bastion]).optional(), {
    description: "A jump host through which nodes are reached. On a node, `false` switches the cluster's bastion off.",
    example: "jump@jump.example.org:2222",
  }),
});

/** `bastion` stays `false` where it was disabled, so that a stored Spec round-trips. */
export type SshSettings = z.output<typeof sshOverrides> & { hostKeyChecking: "accept-new" | "strict" };

export const ssh = field(
  sshOverrides.transform((input): SshSettings => ({ hostKeyChecking: "accept-new", ...input })).prefault({}),
  { description: "How to reach the nodes. What is not set here comes from ~/.ssh/config.", example: { user: "ops" } },
);
