/** The kinds that `why` reads, and the types of the fields that can change its answer. */
import * as z from "zod";
import { LAST_PORT, PROTOCOLS } from "../../policy/model.ts";
import { quoteValue } from "../../spec/problem.ts";
import { buildObjectSchema, buildUnreadFields, labels, metadata } from "./field-schemas.ts";
import { findMisspeltName } from "./misspelling.ts";
import { policySchema } from "./policy-schema.ts";

/** One of these at another level is an indentation error. */
const MISPLACED_KEYS = ["labels", "namespace", "metadata", "spec", "hostNetwork", "containers", "ports"];

/** Later Kubernetes releases add fields, so an unknown key is refused only if it is misspelt or misplaced. */
function buildOpenObject(shape: Record<string, z.ZodType>): z.ZodType {
  return z
    .looseObject(shape)
    .partial()
    .superRefine((object, context) => {
      for (const key of Object.keys(object).filter((key) => !Object.hasOwn(shape, key))) {
        const intendedKey = findMisspeltName(key, Object.keys(shape));
        if (!intendedKey && !MISPLACED_KEYS.includes(key)) continue;
        const message = intendedKey
          ? `unknown key; did you mean ${intendedKey}?`
          : `${quoteValue(key)} is not valid at this level; check its indentation`;
        context.addIssue({ code: "custom", path: [key], message });
      }
    });
}

const [text, texts] = [z.string(), z.array(z.string())];
const portNumber = z.int().min(1).max(LAST_PORT);
const portFields = { name: text.optional(), protocol: z.enum(PROTOCOLS).optional() };

const containerPort = z.strictObject({
  ...portFields,
  containerPort: portNumber,
  ...buildUnreadFields("hostPort hostIP"),
});
const containers = z.array(buildOpenObject({ ports: z.array(containerPort) }));
const podSpec = buildOpenObject({ hostNetwork: z.boolean(), nodeName: text, containers, initContainers: containers });
const podStatus = z
  .object({
    podIP: text,
    podIPs: z.array(z.object({ ip: text })),
    conditions: z.array(z.object({ message: text.optional() })),
  })
  .partial();

const workloadSpec = buildOpenObject({
  replicas: z.int().min(0),
  template: z.strictObject({ metadata, spec: podSpec.optional() }),
});
const cronJobSpec = buildOpenObject({
  jobTemplate: z.strictObject({ metadata, spec: workloadSpec.optional() }),
  template: z.never("a CronJob's template is under jobTemplate.spec"),
});

const servicePort = z.strictObject({
  ...portFields,
  port: portNumber,
  targetPort: z.union([z.int(), text]).optional(),
  nodePort: z.int().optional(),
  ...buildUnreadFields("appProtocol"),
});
const serviceSpec = buildOpenObject({
  selector: labels,
  ports: z.array(servicePort),
  clusterIP: text,
  clusterIPs: texts,
  externalIPs: texts,
});
const balancer = z.object({ ingress: z.array(z.object({ ip: text.optional() })).optional() });

const nodeSchema = buildObjectSchema(
  buildOpenObject({ podCIDR: text, podCIDRs: texts }),
  z.object({ addresses: z.array(z.object({ address: text })).optional() }),
);
const workloadSchema = buildObjectSchema(workloadSpec);

/** Only its name and namespace are read. */
export const foreignPolicySchema = buildOpenObject({ metadata, spec: z.unknown(), specs: z.unknown() });

export interface KindInfo {
  apiVersion: string;
  schema: z.ZodType;
  isClusterScoped?: boolean;
}

export const WORKLOAD_KINDS = new Map<string, KindInfo>([
  ["Deployment", { apiVersion: "apps/v1", schema: workloadSchema }],
  ["StatefulSet", { apiVersion: "apps/v1", schema: workloadSchema }],
  ["DaemonSet", { apiVersion: "apps/v1", schema: workloadSchema }],
  ["ReplicaSet", { apiVersion: "apps/v1", schema: workloadSchema }],
  ["ReplicationController", { apiVersion: "v1", schema: workloadSchema }],
  ["Job", { apiVersion: "batch/v1", schema: workloadSchema }],
  ["CronJob", { apiVersion: "batch/v1", schema: buildObjectSchema(cronJobSpec) }],
]);

export const KINDS = new Map<string, KindInfo>([
  ...WORKLOAD_KINDS,
  ["Namespace", { apiVersion: "v1", schema: buildObjectSchema(buildOpenObject({})), isClusterScoped: true }],
  ["Node", { apiVersion: "v1", schema: nodeSchema, isClusterScoped: true }],
  ["Pod", { apiVersion: "v1", schema: buildObjectSchema(podSpec, podStatus) }],
  [
    "Service",
    { apiVersion: "v1", schema: buildObjectSchema(serviceSpec, z.object({ loadBalancer: balancer.optional() })) },
  ],
  ["NetworkPolicy", { apiVersion: "networking.k8s.io/v1", schema: policySchema }],
]);
