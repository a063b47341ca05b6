import { FORWARD_CHAIN } from "../../blueprint/components/forwarding.ts";
import type { ForwardingConfig } from "../../protocol/agent-config.ts";
import { getFamily } from "../../util/address.ts";
import { runCommand, splitLines } from "../command.ts";
import { listIptablesExecutables } from "../iptables.ts";
import type { ControllerContext } from "./context.ts";

const JUMP = `-A FORWARD -j ${FORWARD_CHAIN}`;

/** Accepts pod traffic last in a FORWARD chain whose policy is DROP, so that the administrator's rules still come first. */
export function startForwarding({ podCidrs }: ForwardingConfig, { reconcile }: ControllerContext): void {
  reconcile("forwarding", [], async () => {
    for (const range of podCidrs) {
      for (const executable of listIptablesExecutables(getFamily(range) === 4 ? "ip" : "ip6", "filter"))
        await acceptForwardedTraffic(executable, range);
    }
  });
}

async function acceptForwardedTraffic(executable: string, range: string): Promise<void> {
  const listRules = async (chain: string): Promise<string[]> =>
    splitLines(await runCommand(executable, ["--wait", "-S", chain]));
  const forward = await listRules("FORWARD");
  if (!forward.includes("-P FORWARD DROP")) return;
  const rules = ["-s", "-d"].map((flag) => `-A ${FORWARD_CHAIN} ${flag} ${range} -j ACCEPT`);
  const hasJump = forward.includes(JUMP);
  const existingRules = hasJump ? await listRules(FORWARD_CHAIN) : [];
  if (rules.every((rule) => existingRules.includes(rule))) return;
  const input = ["*filter", `:${FORWARD_CHAIN} - [0:0]`, ...rules, ...(hasJump ? [] : [JUMP]), "COMMIT", ""].join("\n");
  await runCommand(`${executable}-restore`, ["--wait", "--noflush"], { input });
}
