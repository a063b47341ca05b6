import { parseArgs } from "node:util";
import { UnreadableError } from "../../spec/read/tree.ts";
import type { Setting } from "../setting.ts";
import { splitWords } from "./ini.ts";

interface Route {
  bastion?: string | object;
  knownHosts?: string;
}

const TEXT = { type: "string", multiple: true } as const;
/** The ssh flags that take a value and are common in inventories. */
const FLAGS = { o: TEXT, J: TEXT, W: TEXT, i: TEXT, p: TEXT, l: TEXT, F: TEXT };

/** Finds a jump host and a known_hosts file among OpenSSH's arguments. */
export function parseSshArguments(...settings: Setting[]): Route {
  const route: Route = {};
  for (const setting of settings.filter(({ isSet }) => isSet)) {
    for (const { name, value } of tokenizeArguments(setting.text() ?? "")) {
      const [, keyword = name, text = value] = name === "o" ? (/^(\w+)[= ]+(.*)$/s.exec(value) ?? []) : [];
      if (/^(J|ProxyJump|ProxyCommand)$/i.test(keyword)) {
        const jump = /command/i.test(keyword) ? parseProxyCommand(text, setting) : /^[\w.@:[\]-]+$/.exec(text)?.[0];
        if (!jump)
          setting.note("the proxy is not carried over: only a single jump host is supported; put it in ~/.ssh/config");
        else if (jump !== "none") route.bastion = jump;
      } else if (/^UserKnownHostsFile$/i.test(keyword) && /^(?!\/dev\/null)\S+$/.test(text)) route.knownHosts = text;
      else noteUnsupportedOptions(setting);
    }
  }
  return route;
}

function noteUnsupportedOptions(setting: Setting): void {
  setting.note("only a jump host and a known_hosts file are carried over; put other options in ~/.ssh/config");
}

/** A positional argument has the name "". */
function tokenizeArguments(text: string): { name: string; value: string }[] {
  try {
    const { tokens } = parseArgs({ args: splitWords(text), options: FLAGS, strict: false, tokens: true });
    return tokens.map((token) => ({
      name: "name" in token ? token.name : "",
      value: ("value" in token && token.value) || "",
    }));
  } catch (error) {
    if (error instanceof UnreadableError) return [{ name: "", value: text }];
    throw error;
  }
}

/** `ssh -W %h:%p user@host` is equivalent to ProxyJump. */
function parseProxyCommand(command: string, setting: Setting): Route["bastion"] {
  const tokens = tokenizeArguments(command);
  const getValues = (flagName: string): string[] =>
    tokens.filter(({ name }) => name === flagName).map(({ value }) => value);
  const [executable, target = "", ...rest] = getValues("");
  const [, user = getValues("l")[0], address] = /^(?:([\w.@-]+)@)?(\w[\w.-]*)$/.exec(target) ?? [];
  if (executable !== "ssh" || rest.length > 0 || !address || !/^\[?%h\]?:%p$/.test(getValues("W").join()))
    return undefined;
  if (tokens.some(({ name }) => !/^[Wiplq]?$/.test(name))) noteUnsupportedOptions(setting);
  const [[key], [port]] = [getValues("i"), getValues("p")];
  if (key || port) return { address, user, port: port && Number(port), key };
  return user ? `${user}@${address}` : address;
}
