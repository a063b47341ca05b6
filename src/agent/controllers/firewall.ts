import { hasFirewall, syncFirewall, withFirewallLock } from "../firewall/state.ts";
import type { ControllerContext } from "./context.ts";

/** Reconciles the node sets, and reloads the table if it is flushed. Only an operator changes the rules. */
export function startFirewall(_: true, { nodes, reconcile }: ControllerContext): void {
  // As in a session, the nodes are read from the file that the daemon has just saved.
  reconcile("firewall", [nodes], async () => {
    if (hasFirewall()) await withFirewallLock(syncFirewall);
  });
}
