/** Field types that policies and other objects share. */
import * as z from "zod";
import { parseLabelKey, parseLabelValue } from "../../spec/labels.ts";
import { quoteValue } from "../../spec/problem.ts";
import { getErrorMessage } from "../../util/errors.ts";

function createParsedString(parse: (text: string) => unknown, typeMessage?: string): z.ZodType<string> {
  return z.string(typeMessage).superRefine((text, context) => {
    try {
      parse(text);
    } catch (error) {
      context.addIssue(getErrorMessage(error));
    }
  });
}

export const labelKey = createParsedString(parseLabelKey);
export const labelValue = createParsedString(parseLabelValue, "a label's value is text, so put it in quotes");
export const labels = z.record(labelKey, labelValue).optional();

/** Fields that are valid, with any value, since `why` does not read them. */
export function buildUnreadFields(names: string): Record<string, z.ZodOptional<z.ZodUnknown>> {
  return Object.fromEntries(names.split(/\s+/).map((name) => [name, z.unknown().optional()]));
}

export const metadata = z
  .strictObject({
    name: z.string().optional(),
    generateName: z.string().optional(),
    namespace: z
      .string()
      .regex(/^([a-z\d]([a-z\d-]{0,61}[a-z\d])?)?$/, {
        error: ({ input }) => `${quoteValue(input)} is not a valid namespace name`,
      })
      .optional(),
    labels,
    annotations: z.record(z.string(), z.unknown()).optional(),
    ownerReferences: z.array(z.object({ name: z.string(), controller: z.boolean().optional() })).optional(),
    ...buildUnreadFields(`uid resourceVersion generation creationTimestamp deletionTimestamp
      deletionGracePeriodSeconds finalizers managedFields selfLink clusterName`),
  })
  .optional();

export function buildObjectSchema(spec: z.ZodType, status: z.ZodType = z.unknown()): z.ZodType {
  return z.strictObject({
    apiVersion: z.string(),
    kind: z.string(),
    metadata,
    spec: spec.optional(),
    status: status.optional(),
  });
}
