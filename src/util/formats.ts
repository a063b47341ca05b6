import { stringify } from "yaml";

/** YAML that Go's parsers, which follow version 1.1, read back as written: `on` and `0644` stay text. */
export function toYaml(...documents: unknown[]): string {
  const options = { version: "1.1", aliasDuplicateObjects: false, lineWidth: 0 } as const;
  return documents.map((document) => stringify(document, options)).join("---\n");
}

export function toJson(value: unknown): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}

export function joinLines(...parts: (string | false | undefined)[]): string {
  return `${parts.filter((part) => typeof part === "string").join("\n")}\n`;
}

/** A systemd unit. A list repeats its key. */
export function toUnit(sections: Record<string, Record<string, string | string[]>>): string {
  return Object.entries(sections)
    .map(([name, settings]) =>
      joinLines(
        `[${name}]`,
        ...Object.entries(settings).flatMap(([key, value]) => [value].flat().map((v) => `${key}=${v}`)),
      ),
    )
    .join("\n");
}
