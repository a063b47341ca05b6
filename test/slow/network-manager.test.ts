import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { buildAssumedFacts } from "../../src/blueprint/assumed-facts.ts";
import { compileBlueprint } from "../../src/blueprint/compile.ts";
import { MANAGER_FILES } from "../../src/blueprint/components/network-managers.ts";
import { parseSpec } from "../../src/blueprint/validate.ts";
import { withCache } from "../../src/lab/cache.ts";
import { bootstrapDebian, DEBIAN_SUITE } from "../../src/lab/debian.ts";
import { extractDebianPackages } from "../../src/lab/packages/sources.ts";
import { buildClusterInput } from "../../src/spec/testing.ts";
import { FixtureNode, runIp } from "../lab/policy/fixture-node.ts";
import { waitUntil } from "../lab/support/cluster.ts";

const PACKAGES = ["network-manager"];
const USER_SETTINGS =
  "[main]\nhostname-mode=none\nno-auto-default=*\n[keyfile]\nunmanaged-devices=interface-name:unmanaged\n";

it("has a running NetworkManager stop managing the mesh's links, and of no other", async () => {
  const base = await withCache("network-manager", [DEBIAN_SUITE, PACKAGES], (root) =>
    bootstrapDebian(root, PACKAGES, ["--variant=essential", "--dpkgopt=force-unsafe-io"]),
  );
  const directory = mkdtempSync(join(tmpdir(), "hawser-nm-"));
  const plugins = join((await extractDebianPackages()).root, "usr/lib/cni");
  const node = await FixtureNode.create(directory, {
    base,
    plugins,
    kubernetes: plugins,
    runtime: plugins,
    agent: import.meta.filename,
  });
  onTestFinished(async () => {
    await node.stop();
    rmSync(directory, { recursive: true, force: true });
  });
  const addLinks = (...names: string[]) =>
    runIp(node.holder.pid, ...names.map((name) => `link add ${name} up type bridge`));
  const expectManaged = (names: string[]) =>
    waitUntil(
      "NetworkManager",
      async () => {
        const rows = (await node.run(["nmcli", "--terse", "--fields=DEVICE,STATE", "device"])).split("\n");
        const managed = rows.filter((row) => !/^lo:|:unmanaged$/.test(row)).map((row) => row.split(":")[0]);
        expect(managed.sort(), node.log).toEqual(names);
      },
      20,
    );
  const setManaged = (name: string) => node.run(["nmcli", "device", "set", name, "managed", "yes"]);

  node.write("/etc/NetworkManager/conf.d/99-unmanaged.conf", USER_SETTINGS);
  await node.run(["mkdir", "/run/dbus"]);
  node.start(["dbus-daemon", "--system", "--nofork", "--nopidfile"]);
  await waitUntil("the bus", () => node.run(["test", "-S", "/run/dbus/system_bus_socket"]));
  node.start(["unshare", "--uts", "NetworkManager", "--debug"]);
  await addLinks("hawser0", "other", "unmanaged");
  for (const name of ["hawser0", "other", "unmanaged"]) await waitUntil(name, () => setManaged(name));
  await expectManaged(["hawser0", "other"]);

  const spec = parseSpec(buildClusterInput());
  const file = compileBlueprint(spec, buildAssumedFacts(spec)).hosts["cp-1"]?.files.find(
    ({ path }) => path === MANAGER_FILES.networkManager,
  );
  node.write(MANAGER_FILES.networkManager, file?.content ?? "");
  await node.run(["nmcli", "general", "reload", "conf"]);
  const later = ["hawser.vxlan", "veth0123abcd", "veth0"];
  await addLinks(...later);
  for (const name of later) await waitUntil(name, () => setManaged(name));
  await expectManaged(["other", "veth0"]);
});
