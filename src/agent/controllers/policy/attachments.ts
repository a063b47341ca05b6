import { existsSync, watch } from "node:fs";
import { join } from "node:path";
import { POLICY } from "../../../blueprint/plugins/mesh/policy-names.ts";
import { listDirectory, makePrivateDirectory, readJson, writeText } from "../../files.ts";

/**
 * A sandbox on the bridge, as recorded by the CNI plugin. This, not the API, determines the owner of a local address.
 */
export interface Attachment {
  /** The sandbox ID. CNI allows only letters, digits and "_.-" in it, and no leading dot. */
  id: string;
  /** The pod's "namespace/name" and UID. */
  pod: string;
  uid: string;
  port: string;
  mac: string;
  addresses: string[];
  /** Nanoseconds since boot. Of two attachments with the same address, the later one owns it. */
  since: number;
}

export function saveAttachment(attachment: Attachment): void {
  writeText(join(POLICY.attachments, attachment.id), JSON.stringify(attachment), 0o600);
}

export function watchAttachments(onChange: () => void): void {
  makePrivateDirectory(POLICY.attachments);
  watch(POLICY.attachments, onChange);
}

/** Omits stale sandboxes that the runtime never tore down: the port no longer exists, or the address was reassigned. */
export function readAttachments(): Attachment[] {
  const usedAddresses = new Set<string>();
  return listDirectory(POLICY.attachments)
    .filter((name) => !name.startsWith("."))
    .flatMap((name) => readJson<Attachment>(join(POLICY.attachments, name)) ?? [])
    .sort((a, b) => b.since - a.since)
    .filter(({ port, addresses }) => {
      const isSuperseded = addresses.some((address) => usedAddresses.has(address));
      for (const address of addresses) usedAddresses.add(address);
      return !isSuperseded && existsSync(`/sys/class/net/${port}`);
    });
}
