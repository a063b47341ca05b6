/** Mirrors the API server's validation. An ignored misspelt key would turn a narrow rule into "allow all". */
import * as z from "zod";
import { coversRange, readCidr } from "../../policy/blocks.ts";
import { LAST_PORT, PROTOCOLS } from "../../policy/model.ts";
import { buildObjectSchema, labelKey, labels, labelValue } from "./field-schemas.ts";

const portNumber = z.int().min(1).max(LAST_PORT);

const expression = z
  .strictObject({
    key: labelKey,
    operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
    values: z.array(labelValue).default([]),
  })
  .refine(
    ({ operator, values }) => operator.endsWith("In") === values.length > 0,
    "In and NotIn need values, and the other operators take none",
  );
const selector = z.strictObject({ matchLabels: labels, matchExpressions: z.array(expression).optional() }).optional();

const cidr = z.string().refine(readCidr, "this is not a CIDR");
const ipBlock = z.strictObject({ cidr, except: z.array(cidr).default([]) }).refine(({ cidr, except }) => {
  const range = readCidr(cidr);
  const exceptions = except.flatMap((text) => readCidr(text) ?? []);
  return !range || exceptions.every((exception) => coversRange([range], exception) && !coversRange([exception], range));
}, "each exception must be a part of the cidr");

const peer = z
  .strictObject({ podSelector: selector, namespaceSelector: selector, ipBlock: ipBlock.optional() })
  .refine(
    ({ podSelector, namespaceSelector, ipBlock }) => !ipBlock !== !(podSelector ?? namespaceSelector),
    "a peer has either an ipBlock or selectors; a selector for everything is written {}",
  );

const port = z
  .strictObject({
    protocol: z.enum(PROTOCOLS).optional(),
    port: z.union([portNumber, z.string().regex(/[a-z]/, "a port's number is written without quotes")]).optional(),
    endPort: portNumber.optional(),
  })
  .refine(
    ({ port, endPort }) => endPort === undefined || (typeof port === "number" && port <= endPort),
    "endPort needs a port that is a number, and not above it",
  );

const [peers, ports] = [z.array(peer).optional(), z.array(port).optional()];

export const policySchema = buildObjectSchema(
  z.strictObject({
    podSelector: selector,
    policyTypes: z.array(z.enum(["Ingress", "Egress"])).optional(),
    ingress: z.array(z.strictObject({ from: peers, ports })).optional(),
    egress: z.array(z.strictObject({ to: peers, ports })).optional(),
  }),
);
