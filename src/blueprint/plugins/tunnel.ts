import type { NetworkSpec } from "../../spec/index.ts";

/** The spec sets `port` and `vni` for every backend that uses them; other backends never read them. */
export function getTunnelSettings({ port = 0, vni = 0 }: NetworkSpec): { port: number; vni: number } {
  return { port, vni };
}
