import { PATHS } from "../../../protocol/paths.ts";
import { PORTS } from "../../../spec/ports.ts";
import { joinHostPort } from "../../../util/address.ts";
import { HawserError } from "../../../util/errors.ts";
import { waitFor } from "../../../util/wait.ts";
import { runCommand, signal, splitLines } from "../../command.ts";
import { requireRecord } from "../../record.ts";

export interface EtcdMember {
  id: string;
  /** Empty until it has started. */
  name: string;
  peerUrl: string;
  learner: boolean;
}

export function runEtcdctl(...args: string[]): Promise<string> {
  return runEtcdctlAt(
    `https://${joinHostPort(requireRecord().node?.addresses[0] ?? "127.0.0.1", PORTS.etcdClient)}`,
    ...args,
  );
}

function runEtcdctlAt(endpoint: string, ...args: string[]): Promise<string> {
  const env = {
    ETCDCTL_ENDPOINTS: endpoint,
    ETCDCTL_CACERT: `${PATHS.pki}/etcd/ca.crt`,
    ETCDCTL_CERT: `${PATHS.pki}/etcd/healthcheck-client.crt`,
    ETCDCTL_KEY: `${PATHS.pki}/etcd/healthcheck-client.key`,
  };
  return runCommand(`${PATHS.bin}/etcdctl`, args, { env });
}

/** From the plain listing, because the JSON one gives 64-bit IDs as numbers. */
export async function listEtcdMembers(): Promise<EtcdMember[]> {
  return splitLines(await runEtcdctl("member", "list")).map((line) => {
    const [id = "", , name = "", peerUrl = "", , learner] = line.split(", ");
    return { id, name, peerUrl, learner: learner === "true" };
  });
}

/** Returns the member list that the learner must start with. */
export async function addEtcdLearner({ name, peerUrl }: { name: string; peerUrl: string }): Promise<string> {
  // etcd refuses to change its members until all have been connected for some seconds.
  const members = await waitFor("etcd to accept a new member", { timeoutSeconds: 60, signal }, async () => {
    const before = await listEtcdMembers();
    if (before.some((member) => member.peerUrl === peerUrl)) return before;
    await runEtcdctl("member", "add", name, "--learner", "--peer-urls", peerUrl);
    return listEtcdMembers();
  });
  if (members.some((member) => member.peerUrl === peerUrl && member.name)) {
    throw new HawserError(`${name} is unprovisioned, but etcd still has a member at ${peerUrl}`, {
      fix: `If the host was rebuilt, run \`hawser up --replace ${name}\`.`,
    });
  }
  return members.map((member) => `${member.peerUrl === peerUrl ? name : member.name}=${member.peerUrl}`).join(",");
}

export async function promoteEtcdMember({ peerUrl }: { peerUrl: string }): Promise<void> {
  await waitFor(`the etcd member at ${peerUrl} to catch up`, { timeoutSeconds: 600, signal }, async () => {
    const member = (await listEtcdMembers()).find((member) => member.peerUrl === peerUrl);
    if (!member) throw new HawserError(`etcd has no member at ${peerUrl}`);
    if (member.learner) await runEtcdctl("member", "promote", member.id);
  });
}

/** The names of the voting members that serve a read. `endpoint health` would fail all of them for one alarm. */
async function listHealthyMembers(members: EtcdMember[]): Promise<string[]> {
  const responses = members.map(({ name, peerUrl, learner }) => {
    const endpoint = peerUrl.replace(/:\d+$/, `:${PORTS.etcdClient}`);
    return learner
      ? []
      : runEtcdctlAt(endpoint, "get", "health", "--command-timeout=3s").then(
          () => [name],
          () => [],
        );
  });
  return (await Promise.all(responses)).flat();
}

/** Throws unless etcd would keep its quorum with this member temporarily down or, with `isPermanent`, removed. */
export async function checkQuorumWithout({
  name,
  peerUrl,
  isPermanent,
}: {
  name: string;
  peerUrl: string;
  isPermanent: boolean;
}): Promise<void> {
  const voters = (await listEtcdMembers()).filter(({ learner }) => !learner);
  const others = voters.filter((member) => member.name !== name && member.peerUrl !== peerUrl);
  if (others.length === voters.length) return;
  const healthy = await listHealthyMembers(others);
  const voterCount = voters.length - (isPermanent ? 1 : 0);
  const quorum = Math.floor(voterCount / 2) + 1;
  if (healthy.length >= quorum) return;
  throw new HawserError(
    `without ${name}, etcd would have ${healthy.length} healthy members of ${voterCount}, and quorum requires ${quorum}`,
    {
      fix: "Recover the other control planes first.",
    },
  );
}

export async function removeEtcdMember({ name, peerUrl }: { name: string; peerUrl: string }): Promise<void> {
  await waitFor(`etcd to remove the member ${name}`, { timeoutSeconds: 60, signal }, async () => {
    const member = (await listEtcdMembers()).find((member) => member.name === name || member.peerUrl === peerUrl);
    if (member) await runEtcdctl("member", "remove", member.id);
  });
}
