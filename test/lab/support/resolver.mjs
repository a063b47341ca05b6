// A DNS server on the address in argv[2] and the port in argv[3]. It has one A record, and a wildcard under wild.test.
import { createSocket } from "node:dgram";

const HEADER_BYTES = 12;
const [TYPE_A, NXDOMAIN] = [1, 3];

function findAddress(name) {
  if (name === "a.root-servers.net") return [203, 0, 113, 4];
  return name.endsWith(".wild.test") ? [203, 0, 113, 99] : undefined;
}

const socket = createSocket("udp4").on("message", (query, { address, port }) => {
  const labels = [];
  let offset = HEADER_BYTES;
  for (; query[offset] > 0; offset += query[offset] + 1)
    labels.push(query.toString("ascii", offset + 1, offset + 1 + query[offset]));
  const record = findAddress(labels.join(".").toLowerCase());
  const hasAnswer = record && query.readUInt16BE(offset + 1) === TYPE_A;
  const header = [query[0], query[1], 0x81, record ? 0x80 : 0x80 | NXDOMAIN, 0, 1, 0, hasAnswer ? 1 : 0, 0, 0, 0, 0];
  const answer = hasAnswer ? [0xc0, HEADER_BYTES, 0, TYPE_A, 0, 1, 0, 0, 0, 1, 0, 4, ...record] : [];
  socket.send(Buffer.from([...header, ...query.subarray(HEADER_BYTES, offset + 5), ...answer]), port, address);
});
socket.bind(Number(process.argv[3] ?? 53), process.argv[2], () => console.log("listening"));
