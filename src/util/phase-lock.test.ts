import { setImmediate as tick } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, it } from "vitest";
import { PhaseLock } from "./phase-lock.ts";

it("runs tasks of one kind concurrently", async () => {
  const lock = new PhaseLock();
  let startedCount = 0;
  const runTask = async () => {
    startedCount++;
    await tick();
    return startedCount;
  };
  expect(await Promise.all([lock.take("a", runTask), lock.take("a", runTask)])).toEqual([2, 2]);
});

it("never mixes kinds, and runs everything, whatever fails", () => {
  const job = fc.record({ kind: fc.nat(2), startTick: fc.nat(6), durationTicks: fc.nat(4), fails: fc.boolean() });
  const waitTicks = async (count: number) => {
    for (let n = 0; n < count; n++) await tick();
  };
  const property = fc.property(fc.array(job), async (jobs) => {
    const lock = new PhaseLock();
    const running = new Set<{ kind: number }>();
    const mixed: unknown[] = [];
    const outcomes = await Promise.allSettled(
      jobs.map(async (job) => {
        await waitTicks(job.startTick);
        await lock.take(job.kind, async () => {
          mixed.push(...[...running].filter(({ kind }) => kind !== job.kind));
          running.add(job);
          await waitTicks(job.durationTicks);
          running.delete(job);
          if (job.fails) throw new Error("failed");
        });
      }),
    );
    expect(mixed).toEqual([]);
    expect(outcomes.map(({ status }) => status === "rejected")).toEqual(jobs.map(({ fails }) => fails));
  });
  return fc.assert(property, { seed: 1 });
});
