import * as z from "zod";
import { field } from "../field.ts";

export const METRICS_SERVER_FIELD = "metricsServer.enabled";

const settings = z.strictObject({
  enabled: field(z.boolean().default(true), {
    description:
      "Installs it. The default is false for a cluster that an earlier Hawser created, or whose first bundle lacked the image.",
    example: false,
  }),
});

export const metricsServer = field(settings.prefault({}), {
  description: "metrics-server, which `kubectl top` and autoscalers read.",
  example: { enabled: false },
});
