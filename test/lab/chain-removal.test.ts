/** What `down` removes from iptables, with the lab hosts' tools in a network namespace. */
import { execa } from "execa";
import { expect, it } from "vitest";
import { buildChainRemoval } from "../../src/agent/rpc/handlers/reset-network.ts";
import { FELIX_CLEANUP_TARGETS } from "../../src/blueprint/plugins/calico/upstream.ts";
import { ensureBaseFilesystem } from "../../src/lab/base.ts";

const USER_RULE = '-A FORWARD -m comment --comment "not cali:a" -m mark --mark 0x1 -j ACCEPT';
const RULES = `*filter
:cali-FORWARD - [0:0]
-A FORWARD -m comment --comment "cali:a" -j cali-FORWARD
${USER_RULE}
-A FORWARD -m comment --comment "cali:b" -m comment --comment "Policy accepted it." -m mark --mark 0x10000 -j ACCEPT
-A FORWARD -m comment --comment "cali:c" -j MARK --set-xmark 0x10000/0x10000
-A cali-FORWARD -m comment --comment "cali:d" -j DROP
COMMIT
`;

async function restoreAndSave(...inputs: string[]) {
  const script = 'for input; do printf %s "$input" | iptables-restore --noflush; done; iptables-save';
  const root = await ensureBaseFilesystem(() => {});
  return (await execa("unshare", ["--net", "chroot", root, "sh", "-ec", script, "sh", ...inputs])).stdout;
}

it("removes Felix's chains and its rules in built-in chains, and keeps the user's", async () => {
  const removal = buildChainRemoval(await restoreAndSave(RULES), FELIX_CLEANUP_TARGETS);
  const remaining = (await restoreAndSave(RULES, removal)).split("\n");
  expect(remaining.filter((line) => /^(-A|:cali)/.test(line))).toEqual([USER_RULE]);
});
