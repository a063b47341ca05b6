import { expect, it, vi } from "vitest";
import { buildSpec, compileSpec } from "../../../blueprint/plugins/testing.ts";
import * as command from "../../command.ts";
import { buildChainRemoval, resetNetwork } from "./reset-network.ts";

const getCleanupTargets = (network) => compileSpec(buildSpec(network)).hosts["w-1"].cleanupTargets;

/** Returns the `ip` commands that change the host. `listings` has the output of `ip -json`, by its arguments. */
async function listResetCommands(network, listings: Record<string, unknown[]>) {
  vi.spyOn(command, "hasExecutable").mockReturnValue(false);
  vi.spyOn(command, "runJson").mockImplementation(async (_, args) => listings[args.slice(1).join(" ")] ?? []);
  const tryCommand = vi.spyOn(command, "tryCommand").mockResolvedValue(false);
  const runCommand = vi.spyOn(command, "runCommand").mockResolvedValue("");
  await resetNetwork(Object({ leftovers: getCleanupTargets(network), before: { tables: [] } }));
  return [...runCommand.mock.calls, ...tryCommand.mock.calls].map(([, args]) => args.join(" "));
}

const MAIN_TABLE_FLUSH = "-4 route flush root 10.244.0.0/16";

it("removes kube-router's ACCEPT rule from a built-in chain", () => {
  const rule =
    'FORWARD -m comment --comment "rule to explicitly ACCEPT traffic that comply to network policies" -m mark --mark 0x20000/0x20000 -j ACCEPT';
  const targets = getCleanupTargets({ plugin: "mesh", mesh: { policyEngine: "kube-router" } });
  const saved = `*filter\n-A ${rule}\n-A FORWARD -j ACCEPT\nCOMMIT\n`;
  expect(buildChainRemoval(saved, targets)).toBe(`*filter\n-D ${rule}\nCOMMIT\n`);
});

it("removes the routing rule and the throw routes of Calico's WireGuard, and keeps the user's rules", async () => {
  const rules = [
    { priority: 99, src: "192.0.2.0", srclen: 24, table: "7" },
    { priority: 99, not: null, src: "all", fwmark: "0x100000", fwmask: "0x100000", table: "1" },
    { priority: 99, not: null, src: "all", fwmark: "0xca6c", table: "51820" },
    { priority: 32765, not: null, src: "all", fwmark: "0x100000", fwmask: "0x100000", table: "8" },
  ];
  expect(await listResetCommands({ plugin: "calico", backend: "wireguard" }, { "-4 rule": rules })).toEqual([
    MAIN_TABLE_FLUSH,
    "-4 route flush table 1 root 10.244.0.0/16",
    "-4 rule delete priority 99 not fwmark 0x100000/0x100000 table 1",
  ]);
});

it.each([
  [["10.244.1.1"], ["address delete 10.244.1.1/32 dev tunl0", "link set tunl0 down"]],
  [["10.244.1.1", "192.0.2.1"], ["address delete 10.244.1.1/32 dev tunl0"]],
  [[], []],
])("under Calico's ipip, resets a tunl0 that has %j with %j", async (addresses, expected) => {
  const links = [
    { ifname: "tunl0", addr_info: addresses.map((local) => ({ local, prefixlen: 32 })) },
    { ifname: "docker0", addr_info: [{ local: "10.244.9.1", prefixlen: 24 }] },
  ];
  const commands = await listResetCommands({ plugin: "calico", backend: "ipip" }, { "-4 address": links });
  expect(commands).toEqual([MAIN_TABLE_FLUSH, ...expected]);
});
