const FALLBACK_LINE_COUNT = 4;
const MAX_LINE_LENGTH = 600;

const FATAL_LINES = [
  /^(\w*Error:|panic:|containerd: |flag provided but not defined|invalid (boolean )?value|F\d{4} |\[ALERT\])/,
  /"command failed"|"level":"(fatal|panic)"|level=fatal|failed to verify flags|Failed to start ContainerManager/,
  /failed to load plugin.*\bcri\b/,
];

/** The last line that states a fatal error, or else the last few lines. Each is indented for an error message. */
export function formatLogExcerpt(lines: string[]): string {
  const fatalLine = lines.findLast((line) => FATAL_LINES.some((pattern) => pattern.test(line)));
  return (fatalLine ? [fatalLine] : lines.slice(-FALLBACK_LINE_COUNT))
    .map((line) => `\n    ${line.slice(0, MAX_LINE_LENGTH)}`)
    .join("");
}
