import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, normalize } from "node:path";
import { create } from "tar";
import { writeAtomically } from "../../util/atomic-write.ts";
import { REDACTED, type Redactor } from "../../util/redact.ts";
import { isSecretName } from "../../util/secret-names.ts";

/** The parts of a spec in which any value may be a secret. */
const FREE_FORM_KEYS = ["values", "objects", "patches"];

/** The only way into a support bundle, so that nothing is written without redaction. */
export class BundleWriter implements Disposable {
  private readonly directory = mkdtempSync(join(tmpdir(), "hawser-support-"));
  private readonly redactor: Redactor;

  constructor(redactor: Redactor) {
    this.redactor = redactor;
  }

  addText(name: string, text: string): void {
    this.write(name, this.redactor.redact(text));
  }

  /** Redacts each string by itself, so that the file remains valid JSON. */
  addJson(name: string, data: unknown, omittedKeys: string[] = []): void {
    const { redactor } = this;
    function redactValue(this: { name?: unknown }, key: string, value: unknown): unknown {
      if (omittedKeys.includes(key)) return REDACTED;
      if (typeof value !== "string") return value;
      return isSecretName(key === "value" ? String(this.name) : key) ? REDACTED : redactor.redact(value);
    }
    this.write(name, `${JSON.stringify(data, redactValue, 2)}\n`);
  }

  /** For data that contains a spec. */
  addSpecJson(name: string, data: unknown): void {
    this.addJson(name, data, FREE_FORM_KEYS);
  }

  save(path: string): Promise<void> {
    return writeAtomically(path, async (file) => {
      writeFileSync(file, "", { mode: 0o600 });
      await create({ file, cwd: this.directory, gzip: true, portable: true }, readdirSync(this.directory));
    });
  }

  [Symbol.dispose](): void {
    rmSync(this.directory, { recursive: true, force: true });
  }

  private write(name: string, text: string): void {
    // Names come from hosts, and must not leave the directory.
    const path = join(this.directory, "support-bundle", normalize(`/${name}`));
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }
}
