import { expect, it, vi } from "vitest";
import * as commands from "../../command.ts";
import * as record from "../../record.ts";
import { checkQuorumWithout } from "./etcd.ts";

it("identifies a member by its peer URL, although its name differs from its node's", async () => {
  const members = [1, 2, 3].map((n) => `id${n}, started, etcd${n}, https://192.0.2.${n}:2380, , false`).join("\n");
  vi.spyOn(record, "requireRecord").mockReturnValue({});
  vi.spyOn(commands, "runCommand").mockImplementation(async (_, [subcommand], { env }) => {
    if (subcommand === "member") return members;
    if (env.ETCDCTL_ENDPOINTS.includes("192.0.2.3")) throw new Error("context deadline exceeded");
    return "";
  });
  await expect(
    checkQuorumWithout({ name: "cp-1", peerUrl: "https://192.0.2.1:2380", isPermanent: false }),
  ).rejects.toThrow("etcd would have 1 healthy members of 3, and quorum requires 2");
});
