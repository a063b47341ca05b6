import { Readable } from "node:stream";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { FrameReader, writeFrame } from "./frames.ts";

function encodeFrames(frames) {
  const parts = [];
  for (const { message, payload } of frames)
    writeFrame({ write: (part) => parts.push(Buffer.from(part)) }, message, payload);
  return Buffer.concat(parts);
}

async function decodeFrames(bytes, chunkSize) {
  const chunks = Array.from({ length: Math.ceil(bytes.length / chunkSize) }, (_, n) =>
    bytes.subarray(n * chunkSize, (n + 1) * chunkSize),
  );
  const reader = new FrameReader(Readable.from(chunks));
  const frames = [];
  for (let frame = await reader.frame(); frame; frame = await reader.frame()) frames.push(frame);
  return frames;
}

test("frames round-trip for any chunk size, and a truncated frame is dropped", async () => {
  const frame = fc.record(
    { message: fc.string({ unit: "grapheme" }).map((text) => `${text}\n`), payload: fc.uint8Array().map(Buffer.from) },
    { noNullPrototype: true },
  );
  const expectRoundTrip = async (frames, chunkSize) => {
    const bytes = encodeFrames(frames);
    expect(await decodeFrames(bytes, chunkSize)).toEqual(frames);
    expect(await decodeFrames(bytes.subarray(0, -1), chunkSize)).toEqual(frames.slice(0, -1));
  };
  await fc.assert(fc.property(fc.array(frame, { maxLength: 4 }), fc.integer({ min: 1, max: 99 }), expectRoundTrip), {
    seed: 1,
    numRuns: 50,
  });
});
