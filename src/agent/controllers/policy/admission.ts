import { mkdirSync, rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { POLICY } from "../../../blueprint/plugins/mesh/policy-names.ts";
import type { Kube } from "../../../kube/client.ts";
import { getQualifiedName, type Policy, toPolicy } from "../../../policy/model.ts";
import { getFamily } from "../../../util/address.ts";
import { getErrorMessage } from "../../../util/errors.ts";
import { runCommand } from "../../command.ts";
import { readJson, writeText } from "../../files.ts";
import type { Informer } from "../context.ts";
import { createFailureLogger } from "../reconcile.ts";
import type { Attachment } from "./attachments.ts";

const RETRY_MS = 200;

/** Decides when a new sandbox may have traffic, and blocks its CNI plugin call until then. */
export class Admission {
  /** Persisted, so that a restart of the agent does not interrupt running pods. */
  private readonly approvedKeys = new Set(readJson<string[]>(POLICY.admitted));
  private readonly pendingIds = new Set<string>();
  private readonly waitingSockets = new Map<Socket, string>();
  private readonly logFailure = createFailureLogger("admitting pods");
  private readonly kube: Kube;
  private readonly policies: Informer<ReadonlyMap<string, Policy>>;
  private readonly onChange: () => void;
  private readonly announceAddresses: (attachment: Attachment) => Promise<void>;

  constructor(
    kube: Kube,
    policies: Informer<ReadonlyMap<string, Policy>>,
    onChange: () => void,
    announceAddresses: Admission["announceAddresses"],
  ) {
    this.announceAddresses = announceAddresses;
    this.kube = kube;
    this.policies = policies;
    this.onChange = onChange;
    mkdirSync(dirname(POLICY.socket), { recursive: true, mode: 0o700 });
    rmSync(POLICY.socket, { force: true });
    createServer((socket) => {
      socket.on("error", () => {}).on("close", () => this.waitingSockets.delete(socket));
      socket.once("data", (line) => {
        this.waitingSockets.set(socket, String(line).trim());
        onChange();
      });
    }).listen(POLICY.socket);
  }

  isApproved({ id, port }: Attachment): boolean {
    return this.approvedKeys.has(`${id}/${port}`);
  }

  /** Call when the kernel has rules for exactly the `admitted` subset of the `known` sandboxes. */
  updateSandboxes(known: Attachment[], admitted: Attachment[]): void {
    const ids = new Set(admitted.map(({ id }) => id));
    for (const [socket, id] of this.waitingSockets) if (ids.has(id)) socket.end();
    const keys = new Set(known.map(({ id, port }) => `${id}/${port}`));
    for (const key of this.approvedKeys) if (!keys.has(key)) this.approvedKeys.delete(key);
    for (const attachment of known) if (!this.isApproved(attachment)) void this.approveSandbox(attachment);
  }

  private async approveSandbox(attachment: Attachment): Promise<void> {
    const { id, port, pod, addresses } = attachment;
    if (this.pendingIds.has(id)) return;
    this.pendingIds.add(id);
    try {
      await Promise.all([
        this.confirmPolicies(pod.split("/")[0] ?? "").then(() => this.announceAddresses(attachment)),
        ...addresses.map(deleteConntrackEntries),
      ]);
      writeText(POLICY.admitted, JSON.stringify([...this.approvedKeys.add(`${id}/${port}`)]), 0o600);
      this.logFailure();
    } catch (error) {
      this.logFailure(error);
      await sleep(RETRY_MS);
    }
    this.pendingIds.delete(id);
    this.onChange();
  }

  /** The watch of pods can be ahead of the watch of policies, and a pod must not start before its policy is known. */
  private async confirmPolicies(namespace: string): Promise<void> {
    const path = `/apis/networking.k8s.io/v1/namespaces/${encodeURIComponent(namespace)}/networkpolicies`;
    for (const policy of (await this.kube.listing(path, toPolicy)).items) {
      if (this.policies.current?.get(getQualifiedName(policy))?.revision !== policy.revision) {
        throw new Error(`the watch has not yet delivered the policy ${getQualifiedName(policy)}`);
      }
    }
  }
}

/** Connections that were allowed for the previous owner of `address` would otherwise stay allowed. */
async function deleteConntrackEntries(address: string): Promise<void> {
  const deleteEntries = (flag: string): Promise<unknown> =>
    runCommand("conntrack", ["--delete", "--family", `ipv${getFamily(address)}`, flag, address]).catch(
      (error: unknown) => {
        if (!getErrorMessage(error).includes(" 0 flow entries")) throw error;
      },
    );
  await Promise.all(["--orig-src", "--reply-src"].map(deleteEntries));
}
