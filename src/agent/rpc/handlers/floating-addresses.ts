import { existsSync, rmSync } from "node:fs";
import { FLOATING } from "../../../protocol/floating-addresses.ts";
import { waitFor } from "../../../util/wait.ts";
import { signal } from "../../command.ts";
import { writeText } from "../../files.ts";

const RELEASE_TIMEOUT_SECONDS = 15;

/** Has the daemon hand this host's addresses to other nodes. Returns false if it did not respond. */
export async function releaseAddresses(): Promise<boolean> {
  if (!existsSync(FLOATING.state)) return true;
  writeText(FLOATING.releaseRequest, "", 0o600);
  const release = waitFor("the addresses to move", { timeoutSeconds: RELEASE_TIMEOUT_SECONDS, signal }, async () => {
    if (existsSync(FLOATING.releaseRequest)) throw new Error("the daemon has not responded");
  });
  return release.then(
    () => true,
    () => false,
  );
}

/** The host becomes an ordinary candidate again. No address moves back. */
export function endAddressRelease(): void {
  for (const path of [FLOATING.releaseRequest, FLOATING.releaseMarker]) rmSync(path, { force: true });
}
