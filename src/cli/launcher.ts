#!/usr/bin/env node
const NODE_MAJOR = 26;

// npm only warns, and under sudo another Node.js may come first on PATH.
if (Number.parseInt(process.versions.node, 10) < NODE_MAJOR) {
  console.error(`Hawser needs Node.js ${NODE_MAJOR} or later, and ${process.execPath} is ${process.versions.node}.`);
  console.error("  Put a newer one first on PATH.");
  process.exitCode = 1;
} else void import("./main.ts");
