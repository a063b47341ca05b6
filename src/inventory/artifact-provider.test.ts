import { Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { range } from "es-toolkit";
import { expect, it } from "vitest";
import { uploadBlob } from "./upload.ts";

it("concurrent uploads over a slow link limit the chunks in flight, and deliver them in order", async () => {
  const pendingResponses: (() => void)[] = [];
  const offsets = range(20).map((): number[] => []);
  const blob = { sha256: "", size: 30, read: () => Readable.from(range(10).map(() => Buffer.from("abc"))) };
  const uploads = offsets.map((received) => {
    const call = async (operation, { offset }) => {
      if (operation !== "upload") return;
      received.push(offset);
      await new Promise<void>((resolve) => pendingResponses.push(resolve));
    };
    return uploadBlob({ call }, "file", blob);
  });
  await setImmediate();
  do {
    expect(pendingResponses.length).toBeLessThanOrEqual(24);
    pendingResponses.shift()?.();
    await setImmediate();
  } while (pendingResponses.length > 0);
  await Promise.all(uploads);
  expect(offsets).toEqual(offsets.map(() => range(0, 30, 3)));
});
