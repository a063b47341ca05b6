import { readdirSync, readFileSync } from "node:fs";
import type { Measurement } from "./measure.ts";

const directory = new URL(".", import.meta.url);
// Files without a default export are the benchmarks' shared code.
const names = readdirSync(directory)
  .filter((file) => file.endsWith(".ts") && /^export default /m.test(readFileSync(new URL(file, directory), "utf8")))
  .map((file) => file.slice(0, -".ts".length));

const name = process.argv[2] ?? "";
if (!names.includes(name)) {
  console.error(`Usage: npm run bench -- ${names.join(" | ")}`);
  process.exit(2);
}

const benchmark: { default: () => Promise<Measurement> } = await import(`./${name}.ts`);
const { ours, baseline, ratio = baseline / ours, ...extra } = await benchmark.default();
const roundNumbers = (_: string, value: unknown): unknown =>
  typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(4)) : value;
console.log(JSON.stringify({ name, ours, baseline, ratio, ...extra }, roundNumbers));
