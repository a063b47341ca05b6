import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse as parseToml } from "smol-toml";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { buildAssumedFacts } from "../blueprint/assumed-facts.ts";
import { compileBlueprint } from "../blueprint/compile.ts";
import { parseSpec } from "../blueprint/validate.ts";
import { getFileMode } from "../plan/diff/hosts.ts";
import { buildClusterInput, CONTROL_PLANE } from "../spec/testing.ts";
import { render } from "./render.ts";
import { writeRendering } from "./render-directory.ts";

const WORKER = { name: "w-1", address: "198.51.100.21" };
const renderCluster = (sections = {}) => render(parseSpec(buildClusterInput(sections)));
const getFileContent = (rendering, path) => rendering.hosts["cp-1"].files.find((file) => file.path === path).content;

test("returns the same text at another time, and for the same nodes in another order", () => {
  const nodes = [1, 2, 3].map((n) => ({ ...CONTROL_PLANE, name: `cp-${n}`, address: `198.51.100.${n}`, index: n }));
  const first = renderCluster({ nodes });
  vi.useFakeTimers({ now: 0 });
  onTestFinished(() => void vi.useRealTimers());
  expect(JSON.stringify(renderCluster({ nodes }))).toBe(JSON.stringify(first));
  const { hosts, objects } = renderCluster({ nodes: nodes.toReversed() });
  expect({ hosts, objects }).toEqual({ hosts: first.hosts, objects: first.objects });
});

test("a new worker changes no file on the other hosts", () => {
  expect(renderCluster({ nodes: [CONTROL_PLANE, WORKER] }).hosts["cp-1"]).toEqual(renderCluster().hosts["cp-1"]);
});

describe("secrets", () => {
  const login = { username: "me", password: { env: "HAWSER_TEST_SECRET" } };
  const spec = parseSpec(
    buildClusterInput({
      ssh: { sudoPassword: login.password },
      artifacts: {
        registry: { host: "registry.example.org", ...login },
        proxy: { url: "http://proxy:3128", ...login },
      },
    }),
  );

  test("are placeholders in a rendering", () => {
    vi.stubEnv("HAWSER_TEST_SECRET", "hunter2");
    onTestFinished(() => void vi.unstubAllEnvs());
    const text = JSON.stringify(render(spec));
    expect(text).not.toContain("hunter2");
    expect(text).toContain("<secret from $HAWSER_TEST_SECRET>");
  });

  test("written into a chart's values are hidden in a rendering", () => {
    const values = { auth: [{ adminPassword: "hunter2", user: "admin" }], mountToken: true };
    const addons = [{ name: "db", chart: "db", repo: "https://charts.example.org", version: "1.0.0", values }];
    const rendering = render(
      parseSpec(buildClusterInput({ addons, network: { plugin: "cilium", cilium: { values } } })),
    );
    expect(JSON.stringify(rendering)).not.toContain("hunter2");
    expect(rendering.spec.addons[0].values).toEqual({
      auth: [{ adminPassword: "<secret from cluster.yaml>", user: "admin" }],
      mountToken: true,
    });
  });

  test("are written only to files that have mode 0600 and are marked secret", () => {
    const { hosts, objects } = compileBlueprint(spec, { ...buildAssumedFacts(spec), secret: () => "hunter2" });
    const filesWithSecret = hosts["cp-1"].files.filter(({ content }) => content.includes("hunter2"));
    expect(filesWithSecret.map((file) => [file.path, file.secret, getFileMode(file)])).toEqual([
      ["/etc/hawser/containerd.env", true, 0o600],
      ["/var/lib/kubelet/config.json", true, 0o600],
    ]);
    expect(JSON.stringify(objects)).not.toContain("hunter2");
  });
});

describe("user input is escaped", () => {
  test.each(["on", "0644", "1e3", "~", "a: b # c", "x\n---\nkind: Pod", `"'\\ $(id) \`id\` %n`, "]\n[evil]"])(
    "%j in YAML, as Go reads it, and in TOML",
    (text) => {
      const rendering = renderCluster({
        overrides: {
          kubelet: { kubeReservedCgroup: text },
          kubeadm: { clusterConfiguration: { scheduler: { extraArgs: [{ name: "v", value: text }] } } },
          containerd: { debug: { level: text } },
        },
      });
      const goYamlOptions = { version: "1.1" };
      expect(parse(getFileContent(rendering, "/var/lib/kubelet/config.yaml"), goYamlOptions).kubeReservedCgroup).toBe(
        text,
      );
      const documents = parseAllDocuments(getFileContent(rendering, "/etc/hawser/kubeadm.yaml"), goYamlOptions);
      expect(documents).toHaveLength(2);
      expect(documents[1].toJS().scheduler.extraArgs).toContainEqual({ name: "v", value: text });
      expect(parseToml(getFileContent(rendering, "/etc/containerd/config.toml")).debug).toEqual({ level: text });
    },
  );

  test("in a kubelet flag, which systemd unquotes twice", () => {
    const rendering = renderCluster({ overrides: { kubeletArgs: { "runtime-cgroups": 'a "b" $HOME' } } });
    expect(getFileContent(rendering, "/var/lib/kubelet/kubeadm-flags.env")).toContain(
      String.raw` \"--runtime-cgroups=a \\\"b\\\" \\\$HOME\""`,
    );
  });
});

test("the API server may reach kubelets whichever group kubeadm puts its certificate in", () => {
  expect(renderCluster().objects).toContainEqual(
    expect.objectContaining({
      roleRef: expect.objectContaining({ name: "system:kubelet-api-admin" }),
      subjects: [{ kind: "User", name: "kube-apiserver-kubelet-client" }],
    }),
  );
});

describe("to a directory", () => {
  function createTempDirectory() {
    const path = mkdtempSync(join(tmpdir(), "hawser-render-"));
    onTestFinished(() => rmSync(path, { recursive: true }));
    return path;
  }

  test("replaces what it wrote before, and keeps the user's files", () => {
    const outputDirectory = createTempDirectory();
    const rendering = renderCluster({ nodes: [CONTROL_PLANE, WORKER] });
    writeRendering(rendering, outputDirectory);
    const path = "/etc/hawser/kubeadm.yaml";
    expect(readFileSync(join(outputDirectory, "hosts/cp-1", path), "utf8")).toBe(getFileContent(rendering, path));
    expect(parse(readFileSync(join(outputDirectory, "objects/Service_kube-system_kube-dns.yaml"), "utf8")).kind).toBe(
      "Service",
    );
    writeFileSync(join(outputDirectory, "hosts/w-1/notes.txt"), "mine");
    writeRendering(renderCluster(), outputDirectory);
    expect(existsSync(join(outputDirectory, "hosts/w-1/etc"))).toBe(false);
    expect(readFileSync(join(outputDirectory, "hosts/w-1/notes.txt"), "utf8")).toBe("mine");
  });

  test("overwrites nothing that it did not write, and deletes nothing outside", () => {
    const root = createTempDirectory();
    writeFileSync(join(root, "spec.yaml"), "mine");
    expect(() => writeRendering(renderCluster(), root)).toThrow("spec.yaml exists, and no rendering wrote it");
    const outputDirectory = join(root, "out");
    writeRendering(renderCluster(), outputDirectory);
    writeFileSync(join(outputDirectory, ".hawser-render"), "../spec.yaml\n", { flag: "a" });
    writeRendering(renderCluster(), outputDirectory);
    expect(readFileSync(join(root, "spec.yaml"), "utf8")).toBe("mine");
  });
});
