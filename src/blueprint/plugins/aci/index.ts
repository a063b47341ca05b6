import { PATHS } from "../../../protocol/paths.ts";
import type { KubeObject } from "../../../util/kube-object.ts";
import { buildConfigMap, buildRestartAnnotations } from "../../objects.ts";
import type { NetworkPlugin } from "../../types.ts";
import { buildPrivilegedNamespace, requireSettings } from "../parts.ts";
import { buildConfiguration, NAMESPACE } from "./config.ts";
import { buildAccounts, buildDefinitions } from "./resources.ts";
import { checkAci } from "./rules.ts";
import { buildWorkloads, CONFIG_MAP, getImage, IMAGES, SECRET } from "./workloads.ts";

/** Cisco ACI. Nodes send pod traffic to their leaf switch, not to each other, so it has no flows. */
export const aci: NetworkPlugin = {
  validate: checkAci,

  traits: () => ({
    overhead: 0,
    encapsulated: false,
    enforcesPolicy: true,
    hostSource: "node-address",
    addressing: "pool",
  }),

  objects({ spec, facts }) {
    const settings = requireSettings(spec.network.aci);
    const documents = buildConfiguration(spec.network, settings);
    const data = {
      "user.key": encodePemSecret(facts.secret(settings.apicUserKey)),
      "user.crt": encodePemSecret(facts.secret(settings.apicUserCert)),
    };
    const snat = {
      start: String(settings.snatPortRangeStart),
      end: String(settings.snatPortRangeEnd),
      "ports-per-node": String(settings.snatPortsPerNode),
    };
    const withVersionLabel = (object: KubeObject): KubeObject => {
      const labels = { ...object.metadata.labels, "aci-containers-config-version": settings.token };
      return { ...object, metadata: { ...object.metadata, labels } };
    };
    const objects = [
      buildPrivilegedNamespace(NAMESPACE),
      buildConfigMap(CONFIG_MAP, documents, NAMESPACE),
      buildConfigMap("snat-operator-config", snat, NAMESPACE),
      { apiVersion: "v1", kind: "Secret", metadata: { name: SECRET, namespace: NAMESPACE }, data },
      ...buildAccounts(),
      // The certificate changes with the key, and is not secret.
      ...buildWorkloads(spec, buildRestartAnnotations(JSON.stringify([documents, data["user.crt"]]))),
    ];
    return [...buildDefinitions(), ...objects.map(withVersionLabel)];
  },

  host: ({ spec }) => ({
    images: IMAGES.map((name) => getImage(spec, name)),
    modules: ["openvswitch"],
    cleanupTargets: {
      paths: [
        ...[`${PATHS.cniConfig}/01-opflex-cni.conf`, `${PATHS.cniBin}/opflex-agent-cni`],
        ...["/var/lib/aci-containers", "/var/lib/opflex-agent-ovs"],
      ],
    },
  }),
};

/** Accepts base64, as acc-provision prints the key and certificate, or PEM, as in its files. */
function encodePemSecret(secret: string): string {
  const decoded = Buffer.from(secret, "base64").toString();
  return Buffer.from(`${(decoded.includes("-----BEGIN") ? decoded : secret).trim()}\n`).toString("base64");
}
