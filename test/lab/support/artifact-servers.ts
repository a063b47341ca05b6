import { readFile } from "node:fs/promises";
import { mapValues, pick } from "es-toolkit";
import { parse } from "yaml";
import { getBundledVersions } from "../../../src/artifacts/bundle-versions.ts";
import { openBundle } from "../../../src/artifacts/index.ts";
import { listRequiredArtifacts } from "../../../src/blueprint/requirements.ts";
import { parseSpec } from "../../../src/blueprint/validate.ts";
import { LAB_IMAGE_SETTINGS, type Lab } from "../../../src/lab/index.ts";
import { PLATFORM } from "../../../src/lab/packages/sources.ts";
import type { ClusterInput } from "../../../src/spec/index.ts";
import { BEHIND_PROXY, type Gateway, prepareGateway } from "./gateway.ts";
import { buildMirrorSettings, serveReleases } from "./mirror.ts";
import { type ProxyServer, startProxy } from "./proxy.ts";
import { getRegistryHost, pushImage, startRegistry, toRegistryReference } from "./registry.ts";

export interface ArtifactServers {
  gateway: Gateway;
  proxy: ProxyServer;
  /** The lab's cluster.yaml without its bundle: a mirror, a registry with a password, and their CA. */
  direct: ClusterInput;
  /** The same, but under a name that can be reached only through the proxy, which has a password too. */
  proxied: ClusterInput;
}

/** Serves everything that the lab's cluster needs from the gateway, as a company's own servers would. */
export async function startArtifactServers(lab: Lab): Promise<ArtifactServers> {
  const gateway = await prepareGateway(lab);
  const [proxy] = await Promise.all([startProxy(gateway), startRegistry(gateway)]);
  const cluster = parse(await readFile(lab.clusterFile, "utf8"));
  const buildArtifactSettings = (host: string) => {
    const registry = getRegistryHost(gateway, host);
    const images = mapValues(LAB_IMAGE_SETTINGS, (reference) => toRegistryReference(reference, registry.host));
    return { mirrors: buildMirrorSettings(host), registry, images, caFile: gateway.caFile };
  };
  // The substitutes' actual versions, for which the catalog pins no digest.
  const bundle = await openBundle(lab.bundle);
  const bundled = getBundledVersions(parseSpec(cluster), bundle);
  const versions = { ...pick(bundled, ["containerd", "runc", "cniPlugins", "node", "helm"]), crictl: "none" };
  const direct = { ...cluster, versions, artifacts: buildArtifactSettings(lab.gateway.ipv4) };
  const proxied = { ...direct, artifacts: { ...buildArtifactSettings(BEHIND_PROXY), proxy: proxy.setting } };

  const { artifacts, images } = listRequiredArtifacts(parseSpec(direct), PLATFORM.arch);
  const requiredImages = bundle.images.filter(({ reference }) =>
    images.includes(toRegistryReference(reference, direct.artifacts.registry.host)),
  );
  await Promise.all([
    serveReleases(gateway, artifacts),
    ...requiredImages.map(({ reference }) => pushImage(gateway, reference)),
  ]);
  return { gateway, proxy, direct, proxied };
}
