/** A Helm post-renderer plugin that hands the rendered manifests to a callback in this process. */
import { once } from "node:events";
import { mkdir, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { toYaml } from "../util/formats.ts";

const PLUGIN_NAME = "hawser";
const CLIENT_SCRIPT = `process.stdin.pipe(require("node:net").connect(process.env.HAWSER_SOCKET)).pipe(process.stdout)`;

export type PostRender = (manifests: string) => Promise<string>;

export interface PostRenderer extends AsyncDisposable {
  args: string[];
  env: Record<string, string>;
  /** Rethrows the callback's error, which Helm reports only as empty output. */
  throwIfFailed(): void;
}

/** `directory` holds the socket, so it must be accessible to this user only. */
export async function startPostRenderer(directory: string, postRender: PostRender): Promise<PostRenderer> {
  const pluginsDirectory = join(directory, "plugins");
  await mkdir(join(pluginsDirectory, PLUGIN_NAME), { recursive: true });
  const plugin = {
    apiVersion: "v1",
    type: "postrenderer/v1",
    name: PLUGIN_NAME,
    version: "1.0.0",
    runtime: "subprocess",
    // Helm splits the command at spaces before it expands variables.
    runtimeConfig: { platformCommand: [{ command: "$HAWSER_NODE", args: ["--eval", CLIENT_SCRIPT] }] },
  };
  await writeFile(join(pluginsDirectory, PLUGIN_NAME, "plugin.yaml"), toYaml(plugin));

  const errors: unknown[] = [];
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    socket.on("error", (error) => errors.push(error));
    text(socket.iterator({ destroyOnReturn: false }))
      .then(postRender)
      .then(
        // Helm rejects empty output, but accepts a comment.
        (manifests) => socket.end(manifests || "# No objects.\n"),
        (error) => {
          errors.push(error);
          socket.end();
        },
      );
  });
  const socketPath = join(directory, "socket");
  await once(server.listen(socketPath), "listening");
  return {
    args: [`--post-renderer=${PLUGIN_NAME}`],
    env: { HELM_PLUGINS: pluginsDirectory, HAWSER_NODE: process.execPath, HAWSER_SOCKET: socketPath },
    throwIfFailed() {
      if (errors.length > 0) throw errors[0];
    },
    [Symbol.asyncDispose]: async () => void server.close(),
  };
}
