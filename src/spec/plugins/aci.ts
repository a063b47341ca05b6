import * as z from "zod";
import { field, getFieldNotes, parsed } from "../field.ts";
import { parseHost } from "../syntax.ts";
import { cidr, freeForm, matching, port, secret } from "../types.ts";
import { pullPolicy, quantity } from "./fields.ts";
import type { PluginOptions } from "./plugin.ts";

type Text = z.ZodType<string, string>;

const defineFabricName = (): Text => matching("APIC name", /^[\w.:-]{1,64}$/, "Use up to 64 letters, digits and _.:-");
const defineNameField = (description: string, example: string): Text =>
  field(defineFabricName(), { description, example });
const defineOptionalNameField = (description: string): z.ZodOptional<Text> =>
  field(defineFabricName().optional(), { description, example: "kube", derived: "systemId" });
const defineVlanField = (description: string, example: number): z.ZodInt =>
  field(z.int().min(1).max(4094), { description, example });
const defineSubnetsField = (description: string, example: string): z.ZodArray<Text> =>
  field(z.array(cidr()).min(1).max(2), { description, example: [example] });
const definePassThroughField = (executable: string, example: object): z.ZodPrefault<ReturnType<typeof freeForm>> =>
  field(freeForm().prefault({}), { description: `Laid over the configuration of ${executable}.`, example });

function parseApicHost(text: string): string {
  const [, host, suffix] = /^([^:]+)(:\d{1,5})$/.exec(text) ?? [];
  return host ? parseHost(host) + suffix : parseHost(text);
}

const required = {
  systemId: defineNameField("The name from which the cluster's fabric objects take theirs.", "prod"),
  token: field(matching("token", /^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i, "Give the UUID that acc-provision printed."), {
    description: "Identifies this version of the configuration. It is a label, not a secret.",
    example: "0c1f6d3a-58f1-4f0e-9c55-2a7be1d3a904",
  }),
  apicHosts: field(z.array(parsed("host[:port]", parseApicHost)).min(1), {
    description: "The APICs.",
    example: ["192.0.2.201"],
  }),
  apicUserName: defineNameField("The APIC user.", "prod"),
  apicUserKey: field(secret(), {
    description: "That user's private key, as PEM or base64.",
    example: { env: "APIC_KEY" },
  }),
  apicUserCert: field(secret(), { description: "That user's certificate, likewise.", example: { env: "APIC_CERT" } }),
  encapType: field(z.enum(["vxlan", "vlan"]), {
    description: "How nodes carry pod traffic to the leaf.",
    example: "vxlan",
  }),
  vrfName: defineNameField("The VRF.", "kube-vrf"),
  vrfTenant: defineNameField("The tenant that holds the VRF.", "common"),
  l3out: defineNameField("The L3Out for external traffic.", "kube-l3out"),
  l3outExternalNetworks: field(z.array(defineFabricName()).min(1), {
    description: "Its external networks.",
    example: ["default"],
  }),
  nodeSubnets: defineSubnetsField("The nodes' subnet, one for each family.", "198.51.100.0/24"),
  externDynamic: defineSubnetsField("The range from which LoadBalancer Services are given addresses.", "10.3.0.0/24"),
  externStatic: defineSubnetsField("The range in which they can ask for one.", "10.4.0.0/24"),
  nodeServiceSubnet: field(cidr(), { description: "The range of service graph endpoints.", example: "10.5.0.0/24" }),
  kubeApiVlan: defineVlanField("The VLAN of the nodes.", 4001),
  serviceVlan: defineVlanField("The VLAN of Service traffic.", 4003),
  infraVlan: defineVlanField("The fabric's infrastructure VLAN.", 4093),
};

const optional = {
  tenant: defineOptionalNameField("The tenant of the cluster's policies."),
  vmmDomain: defineOptionalNameField("The VMM domain."),
  vmmController: defineOptionalNameField("The VMM controller."),
  logLevel: field(z.enum(["debug", "info", "warning", "error"]).default("info"), {
    description: "The log level of the controller and both agents.",
    example: "debug",
  }),
  imagePullPolicy: pullPolicy(),
  privileged: field(z.boolean().default(false), {
    description: "Runs the node containers privileged, as SELinux hosts need.",
    example: true,
  }),
  snatPortRangeStart: field(port().default(5000), { description: "The first port for source NAT.", example: 6000 }),
  snatPortRangeEnd: field(port().default(65000), { description: "The last one.", example: 62000 }),
  snatPortsPerNode: field(port().default(3000), { description: "How many of them each node gets.", example: 500 }),
  memoryLimit: field(quantity().default("3Gi"), { description: "Of each ACI container.", example: "2Gi" }),
  ovsMemoryLimit: field(quantity().default("1Gi"), { description: "Of Open vSwitch.", example: "2Gi" }),
  controllerConfig: definePassThroughField("the controller", { "max-nodes-svc-graph": 64 }),
  hostAgentConfig: definePassThroughField("the host agent", { "enable-drop-log": false }),
  opflexConfig: definePassThroughField("the OpFlex agent", { opflex: { statistics: { mode: "off" } } }),
};

const settings = z.strictObject({ ...required, ...optional });

export type AciSettings = z.output<typeof settings>;
export const ACI_REQUIRED = Object.keys(required);

export const aci = {
  backends: {},
  fixed: Object.fromEntries(
    ["systemId", "encapType", "vrfName", "vrfTenant", "kubeApiVlan", "serviceVlan", "infraVlan"].map((key) => [
      key,
      "the fabric was provisioned for it, and running pods would lose connectivity",
    ]),
  ),
  settings: field(settings.optional(), {
    description: "The Cisco ACI fabric, as acc-provision prepared it.",
    example: Object.fromEntries(Object.entries(required).map(([key, schema]) => [key, getFieldNotes(schema).example])),
  }),
} satisfies PluginOptions;
