// Holds the API server's network namespace, and serves a listening socket that was opened outside it.
import { connect } from "node:net";
import { pipeline } from "node:stream";

process.on("disconnect", () => process.exit());
process.on("message", (port, listener) => {
  listener.on("connection", (client) => {
    const server = connect({ port, host: "127.0.0.1", noDelay: true });
    pipeline(client.setNoDelay(), server, client, () => {});
  });
  process.send("relaying");
});
