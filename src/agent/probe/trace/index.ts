/** Traces selected packets through every netfilter hook of the host, to find the rule that drops them. */
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Drop, PacketSelector } from "../../../protocol/trace.ts";
import { HawserError } from "../../../util/errors.ts";
import { waitFor } from "../../../util/wait.ts";
import { hasExecutable, runCommand, signal } from "../../command.ts";
import { readText } from "../../files.ts";
import { loadTemporaryTable, spawnTemporaryProcess } from "../temporary.ts";
import { attributeToIptables, type CountedRule, parseRuleset } from "./iptables.ts";
import { buildTraceChains, TraceParser } from "./monitor.ts";

const LOOPBACK = "127.0.0.1";
const MONITOR_TIMEOUT_SECONDS = 5;

const traces = new Map<number, () => Promise<Drop[]>>();

/** Records until `endTrace`. The table and the monitor also go when the agent ends, for any reason. */
export async function startTrace({ run, selectors }: { run: number; selectors: PacketSelector[] }): Promise<void> {
  if (!hasExecutable("nft")) throw new HawserError("nft is not installed");
  await using resources = new AsyncDisposableStack();
  const table = `hawser_trace_${run}`;
  const parser = new TraceParser(table);
  const marker = resources.use(createSocket("udp4").on("error", () => {}));
  await once(marker.bind(0, LOOPBACK), "listening");
  const { port } = marker.address();
  const chains = buildTraceChains([...selectors, { protocol: "udp", server: LOOPBACK, port }]);
  const [before] = await Promise.all([
    readIptablesRules(),
    loadTemporaryTable(table, chains).then((deleteTable) => resources.defer(deleteTable)),
  ]);
  const { child, release } = spawnTemporaryProcess(["nft", "monitor", "trace"]);
  resources.defer(release);
  let [markerCount, stderr] = [0, ""];
  child.stderr.on("data", (chunk) => {
    stderr = (stderr + chunk).slice(-200);
  });
  createInterface(child.stdout).on("line", (line) => {
    if (parser.parseLine(line)?.destinationPort === port && line.includes(`${table} enter_output`)) markerCount++;
  });
  // The monitor announces nothing, so a datagram of this process shows that it has caught up.
  const waitForMonitor = (): Promise<void> => {
    const previousCount = markerCount;
    return waitFor("`nft monitor trace`", { timeoutSeconds: MONITOR_TIMEOUT_SECONDS, signal }, async () => {
      if (markerCount > previousCount) return;
      marker.send("", port, LOOPBACK);
      throw new Error(stderr.trim() || "no output");
    });
  };
  await waitForMonitor();
  const retained = resources.move();
  traces.set(run, async () => {
    await using _ = retained;
    await waitForMonitor();
    const trace = { drops: parser.listDrops(), losses: parser.listLosses() };
    return attributeToIptables(trace, before, await readIptablesRules());
  });
}

export async function endTrace({ run }: { run: number }): Promise<Drop[]> {
  const finishTrace = traces.get(run);
  traces.delete(run);
  return (await finishTrace?.()) ?? [];
}

async function readIptablesRules(): Promise<CountedRule[]> {
  const executables = ["ip", "ip6"].flatMap((family) => {
    // Without a legacy table, the legacy tool would load its kernel modules.
    const hasLegacyTables = Boolean(readText(`/proc/net/${family}_tables_names`));
    return [`${family}tables-nft`, ...(hasLegacyTables ? [`${family}tables-legacy`] : [])];
  });
  const rulesets = executables.map(async (executable) =>
    parseRuleset(executable, await runCommand(`${executable}-save`, ["--counters"]).catch(() => "")),
  );
  return (await Promise.all(rulesets)).flat();
}
