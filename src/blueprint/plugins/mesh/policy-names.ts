import { PATHS } from "../../../protocol/paths.ts";
import { getAddressAt, parseCidr } from "../../../util/address.ts";

const DIRECTORY = `${PATHS.run}/policy`;

export const POLICY = {
  /** The chained CNI step. */
  step: "hawser-policy",
  /** `table` filters connections; `portTable` binds each pod's addresses to its bridge port. */
  table: "inet hawser_policy",
  portTable: "bridge hawser_policy",
  attachments: `${DIRECTORY}/attachments`,
  admitted: `${DIRECTORY}/admitted.json`,
  ruleset: `${DIRECTORY}/ruleset.nft`,
  socket: `${DIRECTORY}/agent.sock`,
} as const;

/** The SNAT source for client traffic that a node has checked and forwards to another node. Never assigned to a pod. */
export function getRelayAddress(subnet: string): string {
  const { first, last } = parseCidr(subnet);
  return getAddressAt(subnet, last - first);
}
