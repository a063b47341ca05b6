import type { Writable } from "node:stream";

/** One line of JSON, followed by `bytes` bytes of payload. */
export interface Frame<Message> {
  message: Message;
  payload: Buffer;
}

const NEWLINE = 10;
const EMPTY = Buffer.alloc(0);

export function writeFrame(stream: Writable, message: unknown, payload: Buffer = EMPTY): void {
  stream.write(`${JSON.stringify({ message, bytes: payload.length })}\n`);
  if (payload.length > 0) stream.write(payload);
}

/** Reads lines and counted bytes from one stream. Each method returns undefined once the stream has ended. */
export class FrameReader {
  private readonly chunks: AsyncIterator<Buffer>;
  private buffered: Buffer = EMPTY;

  constructor(stream: AsyncIterable<Buffer>) {
    this.chunks = stream[Symbol.asyncIterator]();
  }

  async line(): Promise<string | undefined> {
    const bytes = await this.readUntil((chunk) => (chunk.includes(NEWLINE) ? chunk.indexOf(NEWLINE) + 1 : undefined));
    return bytes?.toString("utf8", 0, bytes.length - 1);
  }

  async frame<Message>(): Promise<Frame<Message> | undefined> {
    const line = await this.line();
    if (line === undefined) return undefined;
    const { message, bytes } = JSON.parse(line) as { message: Message; bytes: number };
    const payload = await this.readUntil((chunk, byteCount) =>
      byteCount + chunk.length >= bytes ? bytes - byteCount : undefined,
    );
    return payload && { message, payload };
  }

  /** Collects chunks until `findEnd` returns the item's end offset in one of them. */
  private async readUntil(
    findEnd: (chunk: Buffer, byteCount: number) => number | undefined,
  ): Promise<Buffer | undefined> {
    const parts: Buffer[] = [];
    for (let byteCount = 0; ;) {
      const end = findEnd(this.buffered, byteCount);
      parts.push(this.buffered.subarray(0, end));
      if (end !== undefined) {
        this.buffered = this.buffered.subarray(end);
        return Buffer.concat(parts);
      }
      byteCount += this.buffered.length;
      const next = await this.chunks.next();
      if (next.done) return undefined;
      this.buffered = next.value;
    }
  }
}
