/** kube-proxy may take an hour to notice that its rules were flushed. This restarts it, so that it writes them again. */
import { existsSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { PATHS } from "../../protocol/paths.ts";
import { runCommand } from "../command.ts";
import { listRunningContainers, signalContainer } from "../cri.ts";
import { readText, writeText } from "../files.ts";
import { type IptablesFamily, readNatChain } from "../iptables.ts";
import type { ControllerContext } from "./context.ts";

/** Holds the family whose rules were last seen. A kube-proxy that has not written any yet is never restarted. */
const MARKER_PATH = `${PATHS.run}/service-rules`;
const CONFIRMATION_DELAY_MS = 1000;
const FAMILIES: IptablesFamily[] = ["ip", "ip6"];

/** In any of kube-proxy's modes, so that a change of mode restarts nothing. */
async function hasServiceRules(family: IptablesFamily): Promise<boolean> {
  if ((await readNatChain(family, "OUTPUT")).includes("KUBE-SERVICES")) return true;
  const chain = await runCommand("nft", ["list", "chain", family, "kube-proxy", "nat-output"]).catch(() => "");
  return chain.includes("jump services");
}

/** True from kube-proxy's first sync after a boot until its rules are found to be gone. */
export async function hasSeenServiceRules(): Promise<boolean> {
  return existsSync(MARKER_PATH) || (await Promise.all(FAMILIES.map(hasServiceRules))).includes(true);
}

export function startServiceRules({ reconcile }: ControllerContext): void {
  reconcile("service rules", [], async () => {
    const marker = readText(MARKER_PATH);
    const seenFamily = FAMILIES.find((family) => family === marker);
    if (!seenFamily) {
      for (const family of FAMILIES) if (await hasServiceRules(family)) return writeText(MARKER_PATH, family, 0o600);
      return;
    }
    if (await hasServiceRules(seenFamily)) return;
    // A listing can also fail for a transient reason.
    await sleep(CONFIRMATION_DELAY_MS);
    if (await hasServiceRules(seenFamily)) return;
    console.error("service rules: kube-proxy's rules are gone; restarting kube-proxy");
    for (const id of await listRunningContainers("kube-proxy")) await signalContainer(id, "SIGTERM");
    rmSync(MARKER_PATH);
  });
}
