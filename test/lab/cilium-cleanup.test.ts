/** What `down` removes of Cilium's routing state, in a network namespace. */
import { join } from "node:path";
import { execa } from "execa";
import { expect, it } from "vitest";
import { compileSpec } from "../../src/blueprint/plugins/testing.ts";
import { parseSpec } from "../../src/blueprint/validate.ts";
import { buildClusterInput, CONTROL_PLANE } from "../../src/spec/testing.ts";

const HANDLER = join(import.meta.dirname, "../../src/agent/rpc/handlers/reset-network.ts");

const SCRIPT = `ip link set lo up
list_state() { for family in -4 -6; do ip $family rule; ip $family route show table all; done; }
ip rule add pref 9 fwmark 0x300 lookup 77
ip route add local default dev lo table 77
list_state
echo ---
for family in -4 -6; do
  ip $family rule add pref 9 fwmark 0x200/0xf00 lookup 2004 protocol kernel
  ip $family route add local default dev lo table 2004 protocol kernel
done
ip rule add pref 10 fwmark 0xa00/0xf00 lookup 2005 protocol kernel
ip rule add pref 10 fwmark 0xb00/0xf00 lookup 2005 protocol kernel
node -e 'import(process.argv[1]).then(({ resetNetwork }) => resetNetwork(JSON.parse(process.argv[2])))' "$@"
list_state`;

it("removes the rules and routes of Cilium's proxy, and keeps the user's", async () => {
  const spec = parseSpec(buildClusterInput({ network: { plugin: "cilium" }, nodes: [CONTROL_PLANE] }));
  const record = { leftovers: compileSpec(spec).hosts["cp-1"].cleanupTargets, before: { tables: [] } };
  const { stdout } = await execa("unshare", ["--net", "sh", "-ec", SCRIPT, "sh", HANDLER, JSON.stringify(record)]);
  const [before, after] = stdout.split("\n---\n");
  expect(before).toContain("lookup 77");
  expect(after).toBe(before);
});
