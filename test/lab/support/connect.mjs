// `listen PORT...` answers on ports such as 22 and 53/udp. `connect "SOURCE TARGET PORT"...` prints those that answer.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { connect, createServer } from "node:net";

const TIMEOUT_MS = 600;
const [mode, ...items] = process.argv.slice(2);

function listen(port) {
  const number = Number.parseInt(port, 10);
  if (!port.endsWith("/udp")) return once(createServer((socket) => socket.destroy()).listen(number, "::"), "listening");
  const socket = createSocket("udp6");
  socket.on("message", (message, peer) => socket.send(message, peer.port, peer.address));
  return once(socket.bind(number), "listening");
}

function tryConnection(attempt) {
  const [source, target, port] = attempt.split(" ");
  const number = Number.parseInt(port, 10);
  const onResponse = () => {
    console.log(attempt);
    if (--pendingCount === 0) process.exit(0);
  };
  if (!port.endsWith("/udp")) {
    connect({ host: target, port: number, localAddress: source }, onResponse).on("error", () => {});
    return;
  }
  const socket = createSocket(source.includes(":") ? "udp6" : "udp4");
  socket.once("message", onResponse).bind(0, source, () => socket.send("connect", number, target, () => {}));
}

let pendingCount = items.length;
if (mode === "listen") {
  await Promise.all(items.map(listen));
  console.log("listening");
} else {
  for (const attempt of items) tryConnection(attempt);
  // Counted from when the attempts are out, and followed by one more look at the sockets, in case the machine is busy.
  setImmediate(() => setTimeout(() => setImmediate(() => process.exit(0)), TIMEOUT_MS));
}
