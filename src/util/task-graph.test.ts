import { setImmediate as tick } from "node:timers/promises";
import { expect, test } from "vitest";
import { HawserError } from "./errors.ts";
import { runGraph } from "./task-graph.ts";

function buildStep(id, overrides = {}) {
  const [name, node] = id.split(":");
  return { name, node, title: name, run: () => tick(), ...overrides };
}

async function runSteps(...steps) {
  const events = [];
  const failure = await runGraph(steps, {}, ({ type, id }) => events.push(`${type.slice(5)} ${id}`)).catch((e) => e);
  return { events, failure };
}

test("a step waits for all of a name, or for one node's, and not for what the plan lacks", async () => {
  const runSlowly = async () => {
    for (let index = 0; index < 5; index++) await tick();
  };
  const { events } = await runSteps(
    buildStep("all", { after: ["prepare", "absent"] }),
    buildStep("one", { after: ["prepare:a"] }),
    buildStep("prepare:a"),
    buildStep("prepare:b", { run: runSlowly }),
  );
  expect(events.join(", ")).toBe(
    "started prepare:a, started prepare:b, done prepare:a, started one, done one, done prepare:b, started all, done all",
  );
});

test("a concurrency group respects its width and the plan's order", async () => {
  const { events } = await runSteps(
    ...[..."abcde"].map((node) => buildStep(`roll:${node}`, { concurrencyGroup: { name: "x", width: 2 } })),
  );
  let running = 0;
  expect(Math.max(...events.map((event) => (running += event.startsWith("started") ? 1 : -1)))).toBe(2);
  expect(events.flatMap((event) => /started roll:(.)/.exec(event)?.[1] ?? []).join("")).toBe("abcde");
});

test("after a failure nothing starts, running steps finish, and onlyWaits steps are abandoned", async () => {
  const { events, failure } = await runSteps(
    buildStep("break:a", { run: () => Promise.reject(new HawserError("no room", { fix: "Free some." })) }),
    buildStep("work"),
    buildStep("wait", { onlyWaits: true, run: () => new Promise(() => {}) }),
    buildStep("later", { after: ["work"] }),
  );
  expect(events).toEqual(["started break:a", "started work", "started wait", "failed break:a", "done work"]);
  expect(failure).toMatchObject({ message: "a: break: no room", fix: "Free some." });
});

test("every failure is reported", async () => {
  const failing = { run: () => tick().then(() => Promise.reject(new Error("full"))) };
  const { failure } = await runSteps(buildStep("prepare:a", failing), buildStep("prepare:b", failing));
  expect(failure.message).toBe("a: prepare: full\nb: prepare: full");
});
