// A registry mirror that asks every client for a login, accepts none, and logs each request with its credentials.
import { appendFileSync } from "node:fs";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";

const { port, tls, logPath } = await json(process.stdin);

createServer(tls, ({ url, headers: { authorization } }, response) => {
  appendFileSync(logPath, `${JSON.stringify({ url, authorization })}\n`);
  response.writeHead(401, { "www-authenticate": 'Basic realm="mirror"' }).end();
}).listen(port);
