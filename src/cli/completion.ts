import type { Command, Option } from "commander";

/** Both query the installed executable, so they never go stale. With no candidates the shell completes file names. */
export const SCRIPTS = {
  bash: `_hawser() {
  local word
  COMPREPLY=()
  while IFS= read -r word; do
    COMPREPLY+=("$word")
  done < <(hawser __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _hawser hawser
`,
  zsh: `#compdef hawser
_hawser() {
  local -a found
  found=(\${(f)"$(hawser __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else compset -P '--*='; _files; fi
}
if [[ $funcstack[1] == _hawser ]]; then
  _hawser "$@"
else
  (( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }
  compdef _hawser hawser
fi
`,
};

/** Completions for the last of `words`: the command line up to the cursor, without the executable name. */
export async function listCandidates(program: Command, words: string[]): Promise<string[]> {
  // bash makes three words of --option=value.
  const prefix = words.at(-1) === "=" ? "" : (words.at(-1) ?? "");
  let command = program;
  let awaitingValue: Option | undefined;
  let index = 0;
  for (const word of words.slice(0, -1).filter((word) => word !== "=")) {
    if (word === "--") return [];
    const subcommand = command.commands.find((other) => other.name() === word);
    if (awaitingValue) awaitingValue = undefined;
    else if (word.startsWith("-")) {
      awaitingValue = command.options.find(
        ({ long, short, required }) => required && (word === long || word === short),
      );
    } else if (subcommand) command = subcommand;
    else index++;
  }
  const choices = awaitingValue ? (awaitingValue.argChoices ?? []) : await listChoices(command, index, prefix);
  return choices.filter((candidate) => candidate.startsWith(prefix));
}

async function listChoices(command: Command, index: number, prefix: string): Promise<string[]> {
  const help = command.createHelp();
  if (prefix.startsWith("-")) return help.visibleOptions(command).flatMap(({ long }) => long ?? []);
  if (command.commands.length > 0) return help.visibleCommands(command).map((other) => other.name());
  const argument = command.registeredArguments[index];
  if (argument?.name() !== "field") return argument?.argChoices ?? [];
  const { listAllFields } = await import("../spec/docs/catalog.ts");
  return listAllFields().map(({ path }) => path.replaceAll("[]", ""));
}
