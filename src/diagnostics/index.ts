export { CAUSES, type Cause } from "./causes.ts";
export { diagnose } from "./diagnosis/index.ts";
export { reportAsHtml } from "./report/html.ts";
export { reportAsJunit } from "./report/junit.ts";
export { formatReport } from "./report/text.ts";
export type { Evidence, Finding, Report, Result as ProbeResult, Skip } from "./types.ts";
