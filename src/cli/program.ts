import { Command } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { register as backup } from "./commands/backup.ts";
import { register as bundle } from "./commands/bundle.ts";
import { register as check } from "./commands/check.ts";
import { register as completion } from "./commands/completion.ts";
import { register as down } from "./commands/down.ts";
import { register as exec } from "./commands/exec.ts";
import { register as explain } from "./commands/explain.ts";
import { register as firewall } from "./commands/firewall.ts";
import { register as importFiles } from "./commands/import.ts";
import { register as init } from "./commands/init.ts";
import { register as lab } from "./commands/lab.ts";
import { register as render } from "./commands/render.ts";
import { register as schema } from "./commands/schema.ts";
import { register as status } from "./commands/status.ts";
import { register as supportBundle } from "./commands/support-bundle.ts";
import { register as up } from "./commands/up.ts";
import { register as validate } from "./commands/validate.ts";
import { register as why } from "./commands/why.ts";
import { HELP_HINT } from "./errors.ts";
import { startLogging } from "./logging.ts";

/** In the order of `--help`. Each imports its heavy code inside its action, so that start-up stays quick. */
const COMMANDS: ((program: Command) => void)[] = [
  init,
  importFiles,
  validate,
  render,
  up,
  check,
  status,
  why,
  exec,
  supportBundle,
  firewall,
  backup,
  down,
  bundle,
  lab,
  explain,
  schema,
  completion,
];

export function buildProgram(): Command {
  const program = new Command("hawser")
    .description(manifest.description)
    .version(manifest.version)
    .showHelpAfterError(HELP_HINT)
    .hook("preAction", (_, command) => startLogging(command))
    .exitOverride();
  for (const register of COMMANDS) register(program);
  addVerboseOption(program);
  return program;
}

function addVerboseOption(command: Command): void {
  command.option("--verbose", "print each remote call, command and request to standard error");
  for (const subcommand of command.commands) addVerboseOption(subcommand);
}
