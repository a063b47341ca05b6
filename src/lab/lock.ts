import { once } from "node:events";
import { createServer, type Server } from "node:net";
import { waitFor } from "../util/wait.ts";

// An abstract socket is a lock that the kernel releases when its holder dies.
const LOCK = "\0hawser-lab-up";
const LOCK_TIMEOUT_SECONDS = 3600;

/** Runs `work` while no other lab is being made on this machine, since two could pick one subnet or one directory. */
export async function withLabLock<T>(work: () => Promise<T>): Promise<T> {
  const lock = await waitFor(
    "another `hawser lab up` to end",
    { timeoutSeconds: LOCK_TIMEOUT_SECONDS },
    async (): Promise<Server> => {
      const server = createServer((socket) => socket.destroy()).listen(LOCK);
      await once(server, "listening");
      return server;
    },
  );
  try {
    return await work();
  } finally {
    lock.close();
  }
}
