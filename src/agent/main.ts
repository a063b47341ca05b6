import { formatError } from "../util/errors.ts";

const MODES: Record<string, () => Promise<void>> = {
  session: async () => (await import("./rpc/session.ts")).serveSession(),
  run: async () => (await import("./controllers/index.ts")).runDaemon(),
  join: async () => (await import("./join.ts")).runOnJoinedNode(),
  snapshot: async () => (await import("./rpc/handlers/snapshot.ts")).takeScheduledSnapshot(),
  attempt: async () => {
    const { attempt } = await import("./probe/attempt.ts");
    console.log(JSON.stringify(await attempt(JSON.parse(process.argv[3] ?? ""))));
  },
};

async function main(): Promise<void> {
  const mode = MODES[process.argv[2] ?? ""];
  if (!mode) throw new Error(`usage: agent ${Object.keys(MODES).join("|")}`);
  await mode();
}

main().catch((error) => {
  console.error(formatError(error));
  process.exit(1);
});
