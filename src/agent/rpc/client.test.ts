import { PassThrough } from "node:stream";
import { afterEach, expect, it, vi } from "vitest";
import { FrameReader, writeFrame } from "../../protocol/frames.ts";
import { Host } from "./client.ts";

afterEach(() => vi.useRealTimers());

it("fails a call once the agent has not responded for 5 minutes, however long the call has run", async () => {
  vi.useFakeTimers();
  const stdout = new PassThrough();
  const child = { stdin: new PassThrough().resume(), kill: () => stdout.end() };
  const host = new Host({ name: "w-1" }, { child, reader: new FrameReader(stdout), ended: Promise.resolve("") });
  const onFailure = vi.fn();
  host.call("links").catch(onFailure);
  await vi.advanceTimersByTimeAsync(290_000);
  writeFrame(stdout, { id: 1 });
  await vi.advanceTimersByTimeAsync(290_000);
  expect(onFailure).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(30_000);
  expect(onFailure.mock.calls[0]?.[0].message).toBe("the agent has not responded for 300 s");
});
