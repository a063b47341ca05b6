/** Real PowerShell parses and runs the scripts, on Linux: the cmdlets and executables of Windows are stubs. */
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { compileCluster, WINDOWS_WORKER } from "../../src/blueprint/plugins/testing.ts";
import { parseSpec } from "../../src/blueprint/validate.ts";
import { render } from "../../src/operations/render.ts";
import { writeRendering } from "../../src/operations/render-directory.ts";
import { ensurePowerShell } from "./support/powershell.ts";

const HASH = `sha256:${"a".repeat(64)}`;
const TOKEN = "abcdef.0123456789abcdef";
const JOIN = "k/hawser/join.ps1";
const scratch = mkdtempSync(join(tmpdir(), "hawser-windows-"));
let pwsh = "";

beforeAll(async () => {
  pwsh = await ensurePowerShell();
});
afterAll(() => rmSync(scratch, { recursive: true }));

/** A worker's drive, with `only` that one of the files which `render -o` writes for it, or else all. */
function createWorker(network: object, { only = "", sections = {} } = {}) {
  const directory = mkdtempSync(join(scratch, "worker-"));
  const rendering = render(parseSpec({ ...compileCluster(network, WINDOWS_WORKER), ...sections }));
  writeRendering(rendering, directory);
  const root = join(directory, only ? "drive" : "hosts/win-1");
  const read = (path: string) => readFileSync(join(root, path), "utf8");
  const write = (path: string, text: string) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text, { mode: 0o755 });
  };
  if (only) write(only, readFileSync(join(directory, "hosts/win-1", only), "utf8"));
  const run = async (script: string, ...args: string[]) => {
    write("calls", "");
    const harness = join(import.meta.dirname, "fixtures/windows.ps1");
    const command = ["--net", pwsh, "-NoProfile", "-File", harness, "-Root", root, "-Script", script, ...args];
    const env = {
      HOME: scratch,
      NO_COLOR: "1",
      DOTNET_SYSTEM_GLOBALIZATION_INVARIANT: "1",
      POWERSHELL_TELEMETRY_OPTOUT: "1",
    };
    const { exitCode, all } = await execa("unshare", command, { env, reject: false, all: true, stdin: "ignore" });
    const calls = read("calls")
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line));
    return { exitCode, all, callsTo: (name: string) => calls.filter(([executable]) => executable.endsWith(name)) };
  };
  return {
    files: rendering.hosts["win-1"]?.files ?? [],
    read,
    write,
    run,
    has: (path: string) => existsSync(join(root, path)),
  };
}

describe.concurrent("the join script", () => {
  it("installs, opens the firewall and joins; run again, it updates the node and does not join", async () => {
    const { files, read, write, run, has } = createWorker({ plugin: "flannel" }, { only: JOIN });
    const first = await run(JOIN, "-Hash", HASH);
    expect(first.exitCode, first.all).toBe(0);
    for (const { path, content } of files) expect(read(path.slice(2)), path).toBe(content);
    expect(read("k/kubelet.exe")).toMatch(/https:\/\/dl.k8s.io\/release\/v[\d.]+\/bin\/windows\/amd64\/kubelet.exe/);
    expect(first.callsTo("New-NetFirewallRule").find((call) => call.includes("Hawser vxlan"))).toEqual(
      expect.arrayContaining(["UDP", "4789", ["LocalSubnet", "198.51.100.11", "198.51.100.21", "198.51.100.31"]]),
    );
    expect(first.callsTo("netsh.exe")[0]).toContain("connectaddress=198.51.100.11");
    const [[, ...args]] = first.callsTo("kubeadm.exe");
    expect(args.pop().discovery.bootstrapToken).toEqual({
      apiServerEndpoint: "127.0.0.1:6444",
      token: TOKEN,
      caCertHashes: [HASH],
    });
    expect(args.join() + first.all).not.toContain(TOKEN);
    expect(has("k/hawser/join.json")).toBe(false);

    write("etc/kubernetes/kubelet.conf", "");
    const second = await run(JOIN);
    expect(second.exitCode, second.all).toBe(0);
    expect(second.callsTo("kubeadm.exe")).toEqual([]);
    expect(second.callsTo("Start-Service")).toContainEqual(["Start-Service", "kubelet"]);
  });

  it("opens an additional rule's ports, and forwards nothing where the API has an endpoint", async () => {
    const firewall = {
      additionalNodeIngressRules: [
        { description: "metrics", protocol: "tcp", fromPort: 9100, toPort: 9101, cidrBlocks: ["0.0.0.0/0"] },
      ],
    };
    const { run } = createWorker(
      { plugin: "calico" },
      { only: JOIN, sections: { firewall, kubernetes: { endpoint: "api.example.org:6443" } } },
    );
    const { exitCode, all, callsTo } = await run(JOIN, "-Hash", HASH);
    expect(exitCode, all).toBe(0);
    expect(callsTo("New-NetFirewallRule").find((call) => call.includes("9100-9101"))).toContainEqual(["Any"]);
    expect(callsTo("netsh.exe")).toEqual([]);
  });

  it.each([
    ["on another machine", ["-Hash", HASH, "-Address", "198.51.100.99"], "This script is for win-1"],
    ["when a download is damaged", ["-Hash", HASH, "-Corrupt", "yes"], "wrong checksum"],
  ])("stops before it installs anything %s", async (_, args, message) => {
    const { run, has } = createWorker({ plugin: "flannel" }, { only: JOIN });
    const { exitCode, all, callsTo } = await run(JOIN, ...args);
    expect([exitCode, callsTo("Stop-Service"), has("k/kubeadm.exe")]).toEqual([1, [], false]);
    expect(all.replace(/\s*\n\s*\|\s*/g, " ")).toContain(message);
  });
});

it.concurrent.each([
  ["flannel", "vxlan", { networkName: "flannel.4096", sourceVip: "10.244.200.254" }],
  ["flannel", "host-gw", { networkName: "cbr0" }],
  ["calico", "vxlan", { networkName: "Calico", sourceVip: "10.244.9.2" }],
])("starts kube-proxy on the network that %s %s made", async (plugin, backend, winkernel) => {
  const { run, read, write, has } = createWorker({ plugin, backend });
  write("k/kube-proxy.exe", '#!/bin/sh\necho "$1"\n');
  const { all } = await run("k/hawser/kube-proxy.ps1");
  expect(all).toBe("--config=C:/k/hawser/kube-proxy.running.json");
  expect(JSON.parse(read("k/hawser/kube-proxy.running.json")).winkernel).toEqual({ enableDSR: false, ...winkernel });
  expect(has("var/lib/cni/networks/flannel.4096/10.244.200.254")).toBe(winkernel.networkName === "flannel.4096");
});
