import { Argument, type Command } from "commander";
import { print } from "../output.ts";

export function register(program: Command): void {
  program
    .command("completion")
    .description("print a completion script for your shell")
    .addArgument(new Argument("<shell>").choices(["bash", "zsh"]))
    .addHelpText("after", "\nAdd this to ~/.bashrc, or the equivalent to ~/.zshrc:\n  source <(hawser completion bash)")
    .action(async (shell: "bash" | "zsh") => {
      const { SCRIPTS } = await import("../completion.ts");
      print(SCRIPTS[shell]);
    });

  // Called by the completion scripts on each Tab.
  program
    .command("__complete", { hidden: true })
    .argument("[words...]")
    .action(async (words: string[]) => {
      const { listCandidates } = await import("../completion.ts");
      print((await listCandidates(program, words)).join("\n"));
    });
}
