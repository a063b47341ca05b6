import assert from "node:assert";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { getFamily } from "../../../src/util/address.ts";
import { waitFor } from "../../../src/util/wait.ts";
import type { PolicyFixture } from "../policy/fixture.ts";
import { getVerdict } from "../policy/prober.ts";
import { stopProcess } from "../support/api-server.ts";

/** Long enough for wireguard-go, which forwards packets asynchronously. */
const IDLE_TIMEOUT_SECONDS = 0.3;
const END_MARKER = "end-of-capture";

/** TCP and UDP from one host to another, in each family that both have. */
export async function probeConnections(fixture: PolicyFixture, from: string, to: string, port = 80) {
  const families = fixture.host(from).addresses.map(getFamily);
  const probes = fixture
    .host(to)
    .addresses.filter((address) => families.includes(getFamily(address)))
    .flatMap((address) => (["TCP", "UDP"] as const).map((protocol) => ({ host: from, address, protocol, port })));
  const outcomes = await fixture.prober.probe(probes, IDLE_TIMEOUT_SECONDS);
  return outcomes.map((outcome, index) => ({
    family: getFamily(probes[index]?.address ?? ""),
    seen: outcome.seen,
    verdict: getVerdict(outcome),
  }));
}

/** Waits until every attempt has this verdict. A failure includes the agents' logs. */
export function waitForVerdict(
  fixture: PolicyFixture,
  verdict: "open" | "closed",
  from: string,
  to: string,
  port?: number,
) {
  return waitFor(`${from} to ${to} to be ${verdict}`, { timeoutSeconds: 30 }, async () => {
    const results = await probeConnections(fixture, from, to, port);
    const logs = ["a", "b"].map((name) => `${name}: ${fixture.node(name).log}`).join("\n");
    assert(
      results.every((result) => result.verdict === verdict),
      `${JSON.stringify(results)}\n${logs}`,
    );
    return results;
  });
}

/** Everything that crosses node a's link while `action` runs, except API server traffic. */
export async function capturePackets(fixture: PolicyFixture, action: () => Promise<unknown>) {
  const node = fixture.node("a");
  const tcpdump = node.start("tcpdump -i eth0 -Z root --immediate-mode -U -w /run/capture not port 6443".split(" "));
  if (tcpdump.stderr) await once(tcpdump.stderr, "data");
  await action();
  const [address] = fixture.host("outside-200").addresses;
  await fixture.prober.call("send", {
    host: "node:a",
    address,
    port: 9,
    payload: Buffer.from(END_MARKER).toString("hex"),
  });
  const read = () => readFileSync(node.path("/run/capture"));
  await waitFor("tcpdump to catch up", { timeoutSeconds: 10 }, async () => assert(read().includes(END_MARKER)));
  await stopProcess(tcpdump);
  return {
    bytes: read(),
    count: async (filter: string) =>
      Number.parseInt(await node.run(["tcpdump", "-Z", "root", "--count", "-r", "/run/capture", filter]), 10),
  };
}
