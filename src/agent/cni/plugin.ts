/** The chained CNI plugin. It runs before a pod has any process, and isolates the pod until the agent admits it. */
import { once } from "node:events";
import { connect } from "node:net";
import { json } from "node:stream/consumers";
import { MESH } from "../../blueprint/plugins/mesh/names.ts";
import { POLICY } from "../../blueprint/plugins/mesh/policy-names.ts";
import { toCanonicalAddress } from "../../util/address.ts";
import { getErrorMessage } from "../../util/errors.ts";
import { type Attachment, saveAttachment } from "../controllers/policy/attachments.ts";
import { installMarkFilters } from "../controllers/policy/gate.ts";

const VERSION = "1.0.0";
const INTERNAL_ERROR = 999;
const ADMISSION_TIMEOUT_MS = 10_000;

interface Result {
  interfaces?: { name: string; mac?: string; sandbox?: string }[];
  ips?: { address: string }[];
}

export async function runCniStep(): Promise<void> {
  try {
    const response = await handleCommand(process.env.CNI_COMMAND, process.env.CNI_CONTAINERID ?? "");
    if (response) console.log(JSON.stringify(response));
  } catch (error) {
    console.log(JSON.stringify({ cniVersion: VERSION, code: INTERNAL_ERROR, msg: getErrorMessage(error) }));
    process.exitCode = 1;
  }
}

async function handleCommand(command: string | undefined, id: string): Promise<unknown> {
  if (command === "VERSION") return { cniVersion: VERSION, supportedVersions: [VERSION] };
  if (command !== "ADD") return undefined;
  const { prevResult = {} } = (await json(process.stdin)) as { prevResult?: Result };
  const attachment = buildAttachment(id, prevResult);
  await installMarkFilters(attachment.port);
  saveAttachment(attachment);
  await awaitAdmission(id);
  return prevResult;
}

function buildAttachment(id: string, { interfaces = [], ips = [] }: Result): Attachment {
  const port = interfaces.find(({ name, sandbox }) => !sandbox && name !== MESH.bridge)?.name ?? "";
  const mac = interfaces.find(({ sandbox }) => sandbox)?.mac ?? "";
  if (!/^[\w.-]+$/.test(port) || !/^([\da-f]{2}:){5}[\da-f]{2}$/.test(mac)) {
    throw new Error(`${POLICY.step} must follow the bridge plugin, whose result names the pod's interface`);
  }
  const args = Object.fromEntries((process.env.CNI_ARGS ?? "").split(";").map((pair) => pair.split("=")));
  return {
    id,
    pod: `${args.K8S_POD_NAMESPACE}/${args.K8S_POD_NAME}`,
    uid: args.K8S_POD_UID ?? "",
    port,
    mac,
    addresses: ips.map(({ address }) => toCanonicalAddress(address.replace(/\/\d+$/, ""))),
    since: Number(process.hrtime.bigint()),
  };
}

/**
 * The agent closes the socket once the sandbox is admitted. If it is down or slow, the pod starts isolated and is
 * admitted later.
 */
async function awaitAdmission(id: string): Promise<void> {
  const socket = connect(POLICY.socket).resume();
  socket.write(`${id}\n`);
  await once(socket, "close", { signal: AbortSignal.timeout(ADMISSION_TIMEOUT_MS) }).catch(() => socket.destroy());
}
