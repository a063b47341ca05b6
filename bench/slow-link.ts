import { existsSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { execInGateway, type Lab, startHost } from "../src/lab/index.ts";
import { BRIDGE, UPLINK } from "../src/lab/network.ts";
import { waitFor } from "../src/util/wait.ts";

/** Delays each packet between this machine and the lab until the lab ends, with Debian's vde-switch and vde-wirefilter. */
export async function createSlowLink(lab: Lab, roundTripMs: number): Promise<void> {
  const commands = [
    ...["near", "far"].map((tap) => `tuntap add ${tap} mode tap`),
    "link add outside up type bridge",
    ...[UPLINK, "near"].map((link) => `link set ${link} master outside up`),
    `link set far master ${BRIDGE} up`,
  ];
  await execInGateway(lab, ["ip", "-batch", "-"], { input: `${commands.join("\n")}\n` });
  const hub = join(lab.runtime, "hub");
  // Each reads commands from standard input, and would end with it.
  const start = (...command: string[]): unknown =>
    execa("nsenter", [`--net=${lab.gatewayNamespace}`, ...command], { reject: false });
  start("vde_switch", "--hub", "--tap", "near", "--sock", hub);
  await waitFor("vde_switch", { timeoutSeconds: 10 }, async () => {
    if (!existsSync(join(hub, "ctl"))) throw new Error("it has no socket; install vde-switch and vde-wirefilter");
  });
  start("wirefilter", "-v", `${hub}:tap://far`, "-d", String(roundTripMs / 2));
  // This waits for the host's sshd to answer through the new link.
  await startHost(lab, "cp-1");
}
