import { type FieldInfo, formatInline, listAllFields } from "./catalog.ts";

const INTRODUCTION = `# cluster.yaml reference

<!-- Generated from src/spec by \`npm run generate\`. Do not edit. -->

Every field of cluster.yaml. \`hawser explain FIELD\` prints the same for the version that you have installed.
[Configuration](configuration.md) says how the file is read and checked.
`;

/** Fields that are described once elsewhere: the two forms of a secret, and a node's copy of `ssh`. */
function isDocumentedElsewhere(field: FieldInfo, fields: FieldInfo[]): boolean {
  const isInSecret = fields.some(({ path, type }) => type.startsWith("secret") && field.path.startsWith(`${path}.`));
  return isInSecret || field.path.startsWith("nodes[].ssh.");
}

function escapeCell(text: string): string {
  return text.replaceAll("|", "\\|");
}

function formatTable(fields: FieldInfo[]): string {
  const rows = fields.map((field) => {
    const defaultText = field.required ? "required" : (field.default ?? "");
    const cells = [
      `\`${field.path}\``,
      field.type,
      defaultText,
      field.description,
      `\`${formatInline(field.example)}\``,
    ];
    return `| ${cells.map(escapeCell).join(" | ")} |`;
  });
  return ["| Field | Type | Default | Meaning | Example |", "|---|---|---|---|---|", ...rows, ""].join("\n");
}

/** The content of docs/reference.md. */
export function formatReferencePage(): string {
  const fields = listAllFields().filter((field, _, all) => !isDocumentedElsewhere(field, all));
  const topLevelFields = fields.filter(({ path }) => !path.includes("."));
  const sections = topLevelFields
    .filter((section) => section.fields.length > 0)
    .map(({ path, description, yaml }) => {
      const sectionFields = fields.filter((field) => field.path.replace("[]", "").startsWith(`${path}.`));
      return `## ${path}\n\n${description}\n\n\`\`\`yaml\n${yaml}\`\`\`\n\n${formatTable(sectionFields)}`;
    });
  return [INTRODUCTION, formatTable(topLevelFields.filter((field) => field.fields.length === 0)), ...sections].join(
    "\n",
  );
}
