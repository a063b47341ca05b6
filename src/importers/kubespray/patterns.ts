import { LIMITS } from "../../spec/limits.ts";
import { UnreadableError } from "../../spec/read/tree.ts";

const RANGE = /\[([a-z]|\d{0,9}):([a-z]|\d{1,9})(?::(\d{1,9}))?\]/i;
const LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
const MAX_LENGTH = 253;

/** Ansible's host pattern: a name with ranges such as `[01:20]`, `[a:f]` or `[0:10:2]`, and perhaps `:PORT`. */
export function expandHosts(pattern: string, line: number | undefined): { names: string[]; port?: string } {
  const createError = (message: string, fix: string): UnreadableError => new UnreadableError(message, fix, line);
  const createMalformedError = (): UnreadableError =>
    createError("this is not a host name or a range of them", "Write it as node-1, node-[01:20] or node-[a:f].");
  if (pattern.length > MAX_LENGTH) throw createMalformedError();
  const bracketed = /^\[([\da-f]*:[\da-f]*:[\da-f:]*)\]:(\d+)$/i.exec(pattern);
  const [, host = pattern, port] = bracketed ?? /^((?:[^:[\]]|\[[^[\]]*\])+):(\d+)$/.exec(pattern) ?? [];
  let names = [""];
  let rest = host;
  for (let range = RANGE.exec(rest); range; range = RANGE.exec(rest)) {
    const values = expandRange(range[1] || "0", range[2] ?? "", Number(range[3] ?? 1));
    if (values.length === 0) throw createMalformedError();
    if (names.length * values.length > LIMITS.nodes) {
      throw createError(`the range expands to more than ${LIMITS.nodes} hosts`, "Check its bounds.");
    }
    const head = rest.slice(0, range.index);
    names = names.flatMap((name) => values.map((value) => name + head + value));
    rest = rest.slice(range.index + range[0].length);
  }
  if (!/^\w[\w.:-]*$|^::/.test(names[0] + rest) || /[^:]:$/.test(rest)) throw createMalformedError();
  return { names: names.map((name) => name + rest), port };
}

/** Empty if `first` and `last` form no range; truncated to `LIMITS.nodes + 1` values. */
function expandRange(first: string, last: string, step: number): string[] {
  const [isNumber, isLastNumber] = [/\d/.test(first), /\d/.test(last)];
  const width = first.length > 1 && first.startsWith("0") ? first.length : 0;
  if (isNumber !== isLastNumber || step < 1 || (width > 0 && last.length !== width)) return [];
  const [from, to] = isNumber ? [Number(first), Number(last)] : [LETTERS.indexOf(first), LETTERS.indexOf(last)];
  const length = Math.min(Math.floor((to - from) / step) + 1, LIMITS.nodes + 1);
  return Array.from({ length }, (_, index) => from + index * step).map((value) =>
    isNumber ? String(value).padStart(width, "0") : LETTERS.charAt(value),
  );
}
