import * as z from "zod";
import { findMinorEntry, getDefaultKubernetesVersion } from "../catalog/index.ts";
import { field } from "./field.ts";
import { addons } from "./fields/addons.ts";
import { artifacts } from "./fields/artifacts.ts";
import { aws } from "./fields/aws.ts";
import { backup } from "./fields/backup.ts";
import { completeDns, type DnsSpec, dns } from "./fields/dns.ts";
import { firewall } from "./fields/firewall.ts";
import { hosts } from "./fields/hosts.ts";
import { ingress } from "./fields/ingress.ts";
import { kubernetes } from "./fields/kubernetes.ts";
import { loadBalancer } from "./fields/load-balancer.ts";
import { metricsServer } from "./fields/metrics-server.ts";
import { completeNetwork, type NetworkSpec, network } from "./fields/network.ts";
import { completeNode, isWindows, type NodeSpec, nodes } from "./fields/nodes.ts";
import { overrides } from "./fields/overrides.ts";
import { cis, profile } from "./fields/profile.ts";
import { registries } from "./fields/registries.ts";
import { ssh } from "./fields/ssh.ts";
import { storage } from "./fields/storage.ts";
import { upgrade } from "./fields/upgrade.ts";
import { versions } from "./fields/versions.ts";
import { findRequestedEtcd, PLUGIN_COMPONENTS } from "./requested-versions.ts";
import { getFields, getShape, type Shape } from "./shape.ts";
import { matching } from "./types.ts";

const clusterName = matching(
  "cluster name",
  /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/,
  "Use up to 63 lower-case letters, digits and hyphens, with no hyphen at either end.",
);

/** A new section is a file under fields/ and a line here. */
export const clusterSchema = z.strictObject({
  apiVersion: field(z.enum(["hawser/v1"]).default("hawser/v1"), {
    description: "The version of this file's format.",
    example: "hawser/v1",
  }),
  name: field(clusterName, {
    description: "The cluster's name. Every host records it, so it cannot change later.",
    example: "prod",
  }),
  profile,
  cis,
  ssh,
  nodes,
  hosts,
  kubernetes,
  versions,
  network,
  dns,
  ingress,
  metricsServer,
  storage,
  loadBalancer,
  addons,
  firewall,
  aws,
  upgrade,
  backup,
  artifacts,
  registries,
  overrides,
});

type Parsed = z.output<typeof clusterSchema>;

/** A cluster with every default applied. As JSON it is valid input that parses to the same Spec. */
export interface Spec extends Parsed {
  nodes: NodeSpec[];
  kubernetes: Parsed["kubernetes"] & { version: string };
  network: NetworkSpec;
  dns: DnsSpec;
}

/** A single value is accepted where a list is expected. */
type Lenient<T> = T extends readonly (infer Item)[]
  ? Lenient<Item> | readonly Lenient<Item>[]
  : T extends object
    ? { [Key in keyof T]: Lenient<T[Key]> }
    : T;

/** The input type of cluster.yaml. */
export type ClusterInput = Lenient<z.input<typeof clusterSchema>>;

/** Applies the defaults that one section takes from another. */
export function completeSpec(input: Parsed): Spec {
  const version = selectKubernetesVersion(input);
  const network = completeNetwork(input.network, input.nodes.some(isWindows), version);
  const spec = {
    ...input,
    nodes: input.nodes.map((node) => completeNode(node, input.ssh)),
    kubernetes: { ...input.kubernetes, version },
    network,
    dns: completeDns(input.dns, network),
  };
  return toSchemaOrder(spec, getShape(clusterSchema));
}

function selectKubernetesVersion(input: Parsed): string {
  const { version } = input.kubernetes;
  if (version) return version.split(".").length === 3 ? version : (findMinorEntry(version)?.version ?? version);
  const plugin = PLUGIN_COMPONENTS[input.network.plugin];
  const requested = { ...input.versions, etcd: findRequestedEtcd(input) };
  return getDefaultKubernetesVersion(["etcd", ...(plugin ? [plugin] : [])], requested);
}

/** Equal Specs then serialise to equal text, whichever of their fields were written and whichever were derived. */
export function toSchemaOrder<T>(value: T, shape: Shape): T {
  const fields = getFields(shape);
  if (typeof value !== "object" || value === null || fields.size === 0) return value;
  if (Array.isArray(value)) return value.map((item) => toSchemaOrder(item, shape)) as T;
  const definedFields = [...fields].filter(([key]) => Reflect.get(value, key) !== undefined);
  return Object.fromEntries(
    definedFields.map(([key, field]) => [key, toSchemaOrder(Reflect.get(value, key), field)]),
  ) as T;
}
