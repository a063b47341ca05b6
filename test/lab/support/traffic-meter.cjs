// With the argument `server`, it accepts on three ports. With an address, it measures and prints one JSON line.
const { once } = require("node:events");
const { connect, createServer } = require("node:net");

const PORTS = { sink: 5001, echo: 5002, close: 5003 };
const DURATION_MS = 3000;
const PARALLEL_CONNECTS = 8;
const [, , target] = process.argv;

function startServers() {
  createServer((socket) => socket.on("error", () => {}).resume()).listen(PORTS.sink);
  createServer({ noDelay: true }, (socket) => socket.on("error", () => {}).pipe(socket)).listen(PORTS.echo);
  createServer((socket) => socket.on("error", () => {}).end("x")).listen(PORTS.close);
}

async function measureRate(operation) {
  const start = performance.now();
  let count = 0;
  for (; performance.now() - start < DURATION_MS; count++) await operation();
  return (count * 1000) / (performance.now() - start);
}

async function measureAll() {
  const chunk = Buffer.alloc(1 << 20);
  const sink = connect(PORTS.sink, target);
  const chunkRate = await measureRate(() => new Promise((resolve) => sink.write(chunk, resolve)));
  sink.destroy();

  const echo = connect({ port: PORTS.echo, host: target, noDelay: true });
  const roundTripRate = await measureRate(() => echo.write("x") && once(echo, "data"));
  echo.destroy();

  const openConnection = () => once(connect(PORTS.close, target).resume(), "close");
  const connectRates = await Promise.all(Array.from({ length: PARALLEL_CONNECTS }, () => measureRate(openConnection)));
  console.log(
    JSON.stringify({
      megabitsPerSecond: Math.round((chunkRate * chunk.length * 8) / 1e6),
      roundTripsPerSecond: Math.round(roundTripRate),
      connectionsPerSecond: Math.round(connectRates.reduce((sum, rate) => sum + rate)),
    }),
  );
}

if (target === "server") startServers();
else void measureAll();
