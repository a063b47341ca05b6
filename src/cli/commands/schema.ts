import type { Command } from "commander";
import { createJsonOption } from "../options.ts";
import { print } from "../output.ts";

export function register(program: Command): void {
  program
    .command("schema")
    .description("print the JSON Schema of the cluster file, for editors")
    .addOption(createJsonOption().hideHelp())
    .action(async () => {
      const { formatJsonSchema } = await import("../../spec/docs/json-schema.ts");
      print(formatJsonSchema());
    });
}
