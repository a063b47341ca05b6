import { joinLines } from "../../src/util/formats.ts";

/** A VRRP instance as keepalived's manual has it: multicast, with the default timers. */
export function formatDefaultInstance(address: string, priority: number): string {
  return joinLines(
    "vrrp_instance baseline {",
    "  interface eth0",
    "  virtual_router_id 51",
    `  priority ${priority}`,
    "  nopreempt",
    `  virtual_ipaddress {\n    ${address}\n  }`,
    "}",
  );
}
