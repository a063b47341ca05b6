import { omit } from "es-toolkit";
import { parse, stringify } from "smol-toml";
import { buildDownloadAccess, buildProxyEnvironment } from "../../artifacts/access.ts";
import { getHostArtifact, getPinnedImage } from "../../artifacts/catalog.ts";
import { NOT_INSTALLED } from "../../catalog/index.ts";
import { compareVersions } from "../../catalog/version.ts";
import { PATHS, UNITS } from "../../protocol/paths.ts";
import { applyOverrides, listOverrideLayers } from "../../spec/node-settings.ts";
import { hasSecretReferences } from "../../spec/override-secrets.ts";
import { getVersions } from "../../spec/versions.ts";
import { toUnit } from "../../util/formats.ts";
import type { Settings } from "../../util/merge.ts";
import { type ClusterNode, type Component, type Context, type HostFile, STAGED_FILE } from "../types.ts";
import { CRI_ENDPOINT } from "./kubelet.ts";
import { buildRegistryFiles, buildRegistrySettings } from "./registries.ts";

const CORPORATE_CA = `${PATHS.config}/ca/corporate.crt`;
const CRICTL_CONFIG = "/etc/crictl.yaml";
const VALIDATE_COMMAND = ["containerd", "--config", STAGED_FILE, "config", "dump"];
const restarts = [UNITS.containerd];

const unit = toUnit({
  Unit: { Description: "containerd container runtime", After: "network.target local-fs.target dbus.service" },
  Service: {
    Type: "notify",
    ExecStart: `${PATHS.bin}/containerd`,
    Restart: "always",
    RestartSec: "2",
    Delegate: "yes",
    KillMode: "process",
    LimitNOFILE: "1048576",
    TasksMax: "infinity",
    OOMScoreAdjust: "-999",
  },
  Install: { WantedBy: "multi-user.target" },
});

export const containerRuntime: Component = {
  host(context, node) {
    const { spec } = context;
    const { arch, unmanagedContainerd } = node.facts;
    const isManaged = !unmanagedContainerd;
    const hasCrictl = spec.versions.crictl !== NOT_INSTALLED;
    const overrides = listOverrideLayers(spec, node, "containerd");
    const hasOverrides = overrides.some((layer) => Object.keys(layer).length > 0);
    const registry = buildRegistrySettings(context);
    const files: HostFile[] = [
      ...(isManaged ? [{ path: `${PATHS.units}/${UNITS.containerd}`, content: unit, restarts }] : []),
      {
        path: PATHS.containerdConfig,
        content: buildContainerdConfig(context, node, registry, overrides),
        mode: 0o600,
        secret: "configs" in registry || hasSecretReferences(overrides),
        restarts,
        ...(hasOverrides && { validateCommand: VALIDATE_COMMAND }),
      },
      ...buildAccessFiles(context, node),
      ...buildRegistryFiles(context),
      ...(hasCrictl
        ? [{ path: CRICTL_CONFIG, content: context.toSharedYaml({ "runtime-endpoint": CRI_ENDPOINT }) }]
        : []),
    ];
    return {
      artifacts: [
        ...(isManaged
          ? [
              { ...getHostArtifact(spec, "containerd", arch), restarts },
              { ...getHostArtifact(spec, "runc", arch), startsPods: true },
            ]
          : []),
        { ...getHostArtifact(spec, "cniPlugins", arch), startsPods: true },
        ...(hasCrictl ? [getHostArtifact(spec, "crictl", arch)] : []),
      ],
      images: [getPinnedImage(spec, "pause")],
      files: files.map((file) => ({ ...file, early: true })),
      units: [UNITS.containerd],
      cleanupTargets: {
        chains: ["CNI-*"],
        tables: ["ip cni_hostport", "ip6 cni_hostport"],
        paths: isManaged
          ? ["/var/lib/containerd", "/run/containerd", "/run/nri", "/opt/containerd", "/var/lib/cni"]
          : [],
      },
    };
  },
};

/** Version 2 of the format, which containerd 1.7 and 2.x both read. */
function buildContainerdConfig(
  context: Context,
  { facts }: ClusterNode,
  registry: Settings,
  overrides: Settings[],
): string {
  const { spec, network } = context;
  // Other clients of a pre-existing containerd must still find its data and its socket.
  const inherited = omit(parse(facts.unmanagedContainerd?.config ?? ""), ["plugins", "disabled_plugins", "imports"]);
  const cri = {
    sandbox_image: getPinnedImage(spec, "pause"),
    // Debian's build of containerd would look in /usr/lib/cni.
    cni: { bin_dir: PATHS.cniBin },
    registry,
    containerd: { runtimes: { runc: { runtime_type: "io.containerd.runc.v2", options: { SystemdCgroup: true } } } },
  };
  // NRI is enabled by default from containerd 2.0. The version of an unmanaged containerd is unknown.
  const mayLackNri = facts.unmanagedContainerd || compareVersions(getVersions(spec).containerd, "2.0.0") < 0;
  const nri = network.usesNri && mayLackNri && { "io.containerd.nri.v1.nri": { disable: false } };
  const defaults = { ...inherited, version: 2, plugins: { "io.containerd.grpc.v1.cri": cri, ...nri } };
  return `${stringify(applyOverrides(defaults, overrides, context.facts.secret)).trimEnd()}\n`;
}

function buildAccessFiles({ spec, facts }: Context, node: ClusterNode): HostFile[] {
  const files: HostFile[] = [];
  const environment = buildProxyEnvironment(buildDownloadAccess(spec, facts, node.facts.link.networks));
  if (facts.corporateCa) {
    files.push({ path: CORPORATE_CA, content: facts.corporateCa, restarts });
    // Go trusts this directory in addition to the distribution's bundle, so the host's trust store is unchanged.
    environment.SSL_CERT_DIR = `${PATHS.config}/ca:/etc/ssl/certs:/etc/pki/tls/certs`;
  }
  if (Object.keys(environment).length > 0) {
    // Not in the unit itself, whose environment any user can query from systemd.
    const path = `${PATHS.config}/containerd.env`;
    const content = Object.entries(environment)
      .map(([key, value]) => `${key}=${JSON.stringify(value)}\n`)
      .join("");
    const dropIn = toUnit({ Service: { EnvironmentFile: path } });
    files.push(
      { path, content, secret: Boolean(spec.artifacts.proxy?.password), restarts },
      { path: `${PATHS.units}/${UNITS.containerd}.d/hawser.conf`, content: dropIn, restarts },
    );
  }
  return files;
}
