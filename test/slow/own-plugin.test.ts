/** `plugin: none`, with the network brought as an add-on, and all of it installed from a bundle. */
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { stringify } from "yaml";
import { getHelmArtifact } from "../../src/addons/helm.ts";
import { openBundle } from "../../src/artifacts/bundle.ts";
import { parseSpec } from "../../src/blueprint/validate.ts";
import { BUSYBOX_IMAGE } from "../../src/lab/index.ts";
import { PLATFORM } from "../../src/lab/packages/sources.ts";
import { computeSha256 } from "../../src/util/checksum.ts";
import { startArtifactServers } from "../lab/support/artifact-servers.ts";
import { useHosts, waitUntil } from "../lab/support/cluster.ts";
import { serveFiles, serveReleases } from "../lab/support/mirror.ts";
import { pushImage, toRegistryReference } from "../lab/support/registry.ts";

const bridge = { type: "bridge", isDefaultGateway: true, ipam: { type: "host-local", subnet: "10.244.0.0/24" } };
const conflist = JSON.stringify({ cniVersion: "1.0.0", name: "own", plugins: [bridge] });
const labels = { app: "own-network" };
const installer = {
  name: "install",
  image: BUSYBOX_IMAGE,
  command: ["sh", "-c", 'echo "$0" >/cni/10-own.conflist; sleep inf', conflist],
  volumeMounts: [{ name: "cni", mountPath: "/cni" }],
};
const pod = {
  hostNetwork: true,
  tolerations: [{ operator: "Exists" }],
  containers: [installer],
  volumes: [{ name: "cni", hostPath: { path: "/etc/cni/net.d", type: "DirectoryOrCreate" } }],
};
const MANIFEST = stringify({
  apiVersion: "apps/v1",
  kind: "DaemonSet",
  metadata: { name: "own-network" },
  spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } },
});

const cluster = useHosts({ controlPlanes: 1, workers: 0 });
const withCache = (name: string) => ({ env: { XDG_CACHE_HOME: join(cluster.lab.dir, name) } });
let bundle = "";
let busybox = "";

beforeAll(async () => {
  const { gateway, direct } = await startArtifactServers(cluster.lab);
  const buildGatewayUrl = (port: number) => `https://${cluster.lab.gateway.ipv4}:${port}`;
  const chart = join(import.meta.dirname, "../lab/fixtures/chart");
  const artifacts = Object(direct.artifacts);
  const file = {
    ...direct,
    nodes: [{ name: "cp-1", address: cluster.address("cp-1"), roles: ["control-plane", "worker"] }],
    network: { plugin: "none", none: { flows: [{ name: "geneve", protocol: "udp", fromPort: 6081 }] } },
    ingress: { controller: "none" },
    artifacts: { ...artifacts, mirrors: { ...artifacts.mirrors, helm: buildGatewayUrl(8444) } },
    addons: [
      {
        name: "network",
        namespace: "kube-system",
        url: `${buildGatewayUrl(8445)}/own.yaml`,
        sha256: computeSha256(MANIFEST),
        mirrorImages: true,
      },
      { name: "shop", path: chart, values: { image: BUSYBOX_IMAGE }, mirrorImages: true },
    ],
  };
  await Promise.all([
    pushImage(gateway, BUSYBOX_IMAGE),
    serveReleases(gateway, [{ ...getHelmArtifact(parseSpec(file)), install: { path: "" } }], { port: 8444 }),
    serveFiles(gateway, 8445, { "/own.yaml": { text: MANIFEST } }),
  ]);
  cluster.edit((lab) => Object.assign(lab, file));
  bundle = join(cluster.lab.dir, "own.tar");
  busybox = toRegistryReference(BUSYBOX_IMAGE, artifacts.registry.host);
});

it("bundles the add-ons' downloads, Helm and their images", async () => {
  await cluster.json(["bundle", "-o", bundle, "--arch", PLATFORM.arch], withCache("online"));
  const { files, images } = await openBundle(bundle);
  expect(files.map(({ name }) => name)).toEqual(expect.arrayContaining(["helm", `release ${computeSha256(MANIFEST)}`]));
  expect(images.map(({ reference }) => reference)).toContain(busybox);
  // From here on, neither can be downloaded.
  cluster.edit((file) => {
    file.artifacts.bundle = bundle;
    file.artifacts.mirrors.helm += "/gone";
    file.addons[0].url += ".gone";
  });
});

it("expands them from the bundle, with no secret shown", async () => {
  const { objects } = await cluster.json(["render", "--expand"], withCache("offline"));
  const findObject = (kind: string, name: string) =>
    objects.find(
      (object: { kind: string; metadata: { name: string } }) => object.kind === kind && object.metadata.name === name,
    );
  expect(findObject("DaemonSet", "own-network").spec.template.spec.containers[0].image).toBe(busybox);
  expect(findObject("Secret", "shop").data.password).toBe("(hidden)");
});

it("without a network, ends once the kubelet has reported, and says why the node is not Ready", async () => {
  const file = cluster.edit((file) => delete file.addons, "no-addons.yaml");
  const { notes } = await cluster.json(["up"], { file });
  expect(notes.join()).toContain("stay NotReady until your own network plugin runs");
  expect(await cluster.kubectl(["get", "nodes", "--no-headers"])).toContain("NotReady");
});

it("with the network as an add-on, runs pods on images from the bundle, and then changes nothing", async () => {
  const { changes } = await cluster.json(["up"], withCache("offline"));
  expect(changes).toContainEqual(
    expect.objectContaining({ step: "prepare:cp-1", target: expect.stringContaining(busybox) }),
  );
  const address = await waitUntil("the chart's pod", () =>
    cluster.kubectl(["exec", "deploy/shop", "--", "hostname", "-i"]),
  );
  expect(address).toMatch(/^10\.244\.0\./);
  expect((await cluster.json(["up"], withCache("offline"))).changes).toEqual([]);
});
