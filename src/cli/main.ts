#!/usr/bin/env node
import { reportError } from "./errors.ts";
import { guardStreams } from "./output.ts";
import { buildProgram } from "./program.ts";

guardStreams();

// The SDK's notice is about releases later than the one that Hawser pins.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";

buildProgram()
  .parseAsync()
  .catch((error: unknown) => reportError(error, process.argv.slice(2)));
