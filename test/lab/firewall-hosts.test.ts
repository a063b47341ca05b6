/** `hawser firewall` on unprovisioned hosts, which run no agent. */
import { describe, expect, it } from "vitest";
import { startHost, stopHost } from "../../src/lab/index.ts";
import { useHosts } from "./support/cluster.ts";
import { redirectSshPort } from "./support/lockout.ts";
import { listReachablePorts } from "./support/ports.ts";

const PORTS = [22, 2379, 9100, 10250];

describe("the firewall alone", () => {
  const hosts = useHosts({ controlPlanes: 1, workers: 0, extraHosts: ["outsider"] });
  const setMode = (mode: string) => hosts.edit((file) => Object.assign(file, { firewall: { mode } }));
  const listOpenPorts = () => listReachablePorts(hosts, "outsider", "cp-1", PORTS);

  it("guards the cluster's ports", async () => {
    expect(await listOpenPorts()).toEqual(PORTS);
    await hosts.json(["firewall", "--apply"]);
    expect(await listOpenPorts()).toEqual([22, 9100]);
  });

  it("rolls back a change that would lock the operator out", async () => {
    setMode("strict");
    const { exitCode, all } = await hosts.hawser(["firewall", "--apply"], {
      env: await redirectSshPort(hosts, ["cp-1"], 3),
    });
    expect(all).toMatch(/cp-1: .*a new SSH login fails.*The change was undone/s);
    expect(exitCode).toBe(1);
    expect(await listOpenPorts()).toEqual([22, 9100]);
  });

  it("restores a confirmed change after a reboot, and then plans no change", async () => {
    await hosts.json(["firewall", "--apply"]);
    await stopHost(hosts.lab, "cp-1");
    await startHost(hosts.lab, "cp-1");
    expect(await listOpenPorts()).toEqual([22]);
    expect((await hosts.json(["firewall", "--plan"])).changes).toEqual([]);
  });

  it("is removed completely by down", async () => {
    await hosts.json(["down", "lab", "--yes"]);
    expect(await listOpenPorts()).toEqual(PORTS);
    expect(await hosts.sh("cp-1", "nft list tables; find /etc /var/lib /opt -iname '*hawser*'")).toBe("");
  });
});
