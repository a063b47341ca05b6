import { defineConfig } from "vitest/config";

// A lab takes the whole machine, so these run after the unit tests and one file at a time.
const onLab = { fileParallelism: false, testTimeout: 300_000, hookTimeout: 600_000 };
// The first run builds a kernel.
const onKernel = { ...onLab, testTimeout: 2_400_000, hookTimeout: 3_600_000 };
// Loading the source afresh for each file would take a third of the time.
const sharedModules = { isolate: false, restoreMocks: true, unstubEnvs: true };

export default defineConfig({
  test: {
    projects: [
      {
        test: { name: "unit", include: ["src/**/*.test.ts", "test/*.test.ts"], testTimeout: 30_000, ...sharedModules },
      },
      { test: { name: "lab", include: ["test/lab/*.test.ts"], sequence: { groupOrder: 1 }, ...onLab } },
      { test: { name: "slow", include: ["test/slow/*.test.ts"], sequence: { groupOrder: 2 }, ...onLab } },
      { test: { name: "survival", include: ["test/survival/*.test.ts"], sequence: { groupOrder: 3 }, ...onLab } },
      { test: { name: "kernel", include: ["test/kernel/*.test.ts"], sequence: { groupOrder: 4 }, ...onKernel } },
    ],
  },
});
