import { readFileSync } from "node:fs";
import type { AgentPackage } from "../blueprint/bootstrap.ts";
import { computeSha256 } from "../util/checksum.ts";
import { getShippedFilePath } from "../util/shipped-file.ts";

let loaded: AgentPackage | undefined;

export function loadAgentPackage(): AgentPackage {
  if (loaded) return loaded;
  const agent = readFileSync(getShippedFilePath("agent.cjs"));
  const script = readFileSync(getShippedFilePath("bootstrap.sh"), "utf8").replace(/^(#.*)?\n/gm, "");
  loaded = { agent, script, agentSum: computeSha256(agent) };
  return loaded;
}
