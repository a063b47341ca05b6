import * as z from "zod";
import { isAddress } from "../../util/address.ts";
import { field, parsed } from "../field.ts";
import { formatTaint, parseLabelKey, parseLabelValue, parseTaint } from "../labels.ts";
import { LIMITS } from "../limits.ts";
import { quoteValue, rejectValue } from "../problem.ts";
import { isDnsName } from "../syntax.ts";
import { ipAddress, matching } from "../types.ts";
import { awsId } from "./aws.ts";
import { nodeHostSettings } from "./hosts.ts";
import { nodeOverrides } from "./overrides.ts";
import { EXAMPLE_HOST_KEY, hostKey, type SshSettings, sshHost, sshOverrides } from "./ssh.ts";

const ROLES = ["control-plane", "worker"] as const;
export type Role = (typeof ROLES)[number];

function parseNodeName(text: string): string {
  if (text.length <= 63 && isDnsName(text)) return text;
  return rejectValue(
    `${quoteValue(text)} is not a valid node name`,
    `Use up to 63 lower-case letters, digits, hyphens and dots, such as ${deriveNodeName(text.slice(0, 253))}.`,
  );
}

export function deriveNodeName(address: string): string {
  const text = isAddress(address) ? `node-${address.replace(/[.:]/g, "-")}` : address.toLowerCase();
  const sanitizeLabel = (label: string): string =>
    label
      .slice(0, 63)
      .replace(/[^a-z\d]/g, "-")
      .replace(/^-+|-+$/g, "");
  const labels = text.split(".").map(sanitizeLabel).filter(Boolean);
  const name = labels.join(".");
  return (name.length <= 63 ? name : labels[0]) || "node";
}

const node = z.strictObject({
  name: field(parsed("node name", parseNodeName).optional(), {
    description: "The name that the node registers under, whatever its host name is.",
    example: "cp-1",
    derived: "the address if it is a name; node-192-0-2-1 for 192.0.2.1",
  }),
  address: field(sshHost(), {
    description: "Where SSH connects: an IP address, a DNS name or an ssh_config alias.",
    example: "198.51.100.11",
  }),
  internalAddress: field(z.array(ipAddress()).max(2).optional(), {
    description: "The address that other nodes use. For dual-stack, one of each family, in the order of `podCidrs`.",
    example: ["192.0.2.11"],
    derived: "the address if it is an IP address; otherwise found on the host",
  }),
  roles: field(z.array(z.enum(ROLES)).min(1).prefault(["worker"]), {
    description: "A `control-plane` runs the API server and etcd; a `worker` runs workloads. A node can be both.",
    example: ["control-plane", "worker"],
  }),
  os: field(z.enum(["linux", "windows"]).default("linux"), {
    description: "Hawser does not log in to a Windows worker: `render` gives it a script to join with.",
    example: "linux",
  }),
  index: field(z.int().min(0).max(65535).optional(), {
    description: "Pins the node's pod subnet: its zero-based position within `network.podCidrs`.",
    example: 7,
    derived: "the lowest free one",
  }),
  labels: field(z.record(parsed("label key", parseLabelKey), parsed("text", parseLabelValue)).prefault({}), {
    description: "Labels for the Node object.",
    example: { "topology.kubernetes.io/zone": "a" },
  }),
  taints: field(z.array(parsed("key=value:Effect", (text) => formatTaint(parseTaint(text)))).prefault([]), {
    description: "Taints for the Node object. The effect is NoSchedule, PreferNoSchedule or NoExecute.",
    example: ["gpu=true:NoSchedule"],
  }),
  instanceId: field(awsId("instance ID", "i").optional(), {
    description: "With `aws`, the node's EC2 instance.",
    example: "i-0123456789abcdef0",
    derived: "the instance that has the node's address",
  }),
  providerId: field(
    matching(
      "provider ID",
      /^[!-~]{1,512}$/,
      "Write it without spaces, as your cloud controller expects it.",
    ).optional(),
    {
      description: "The Node's `spec.providerID`. Kubernetes does not let it change once it is set.",
      example: "example://w-1",
    },
  ),
  overrides: nodeOverrides,
  ...nodeHostSettings,
  hostKey: field(hostKey().optional(), {
    description: "Pins the host's public SSH key; any other key is refused.",
    example: EXAMPLE_HOST_KEY,
  }),
  ssh: field(sshOverrides.optional(), {
    description: "SSH settings for this node, laid over the top-level `ssh` field by field.",
    example: { user: "admin", port: 2222 },
    derived: "the top-level ssh",
  }),
});

type ParsedNode = z.output<typeof node>;

export interface NodeSpec extends ParsedNode {
  name: string;
  /** Empty when the address is detected on the host. */
  internalAddress: string[];
  ssh: SshSettings;
}

export const isWindows = ({ os }: Pick<NodeSpec, "os">): boolean => os === "windows";

export function completeNode(input: ParsedNode, ssh: SshSettings): NodeSpec {
  return {
    name: deriveNodeName(input.address),
    internalAddress: isAddress(input.address) ? [input.address] : [],
    ...input,
    roles: ROLES.filter((role) => input.roles.includes(role)),
    ssh: { ...ssh, ...input.ssh },
  };
}

export const nodes = field(z.array(node).min(1).max(LIMITS.nodes), {
  description: "The hosts of the cluster. At least one is a control plane.",
  example: [{ name: "cp-1", address: "198.51.100.11", roles: ["control-plane", "worker"] }],
});
