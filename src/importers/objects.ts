/** Kubernetes objects that configure a program which Hawser replaces with a field. */
import { attempt } from "es-toolkit";
import { parse } from "yaml";
import { BGP_REASON, convertAddressPool, convertVirtualIp } from "./addresses.ts";
import { convertCorefile } from "./dns.ts";
import type { Draft } from "./draft.ts";
import { getRawText, type Manifest } from "./manifests.ts";
import { Setting } from "./setting.ts";

type Converter = (draft: Draft, manifest: Manifest, all: Manifest[]) => void;

/** Each pattern matches "kind/name". */
const CONVERTERS: [RegExp, Converter][] = [
  [/^(Pod|DaemonSet)\/kube-vip/, convertKubeVip],
  [/^ConfigMap\/kubevip$/, convertKubeVipPools],
  [/^IPAddressPool\//, convertMetalLbPool],
  [/^L2Advertisement\//, () => {}],
  [/^BGP(Advertisement|Peer)\//, (_, { root }) => root.skip(BGP_REASON, "high")],
  [/^ConfigMap\/coredns$/, convertCoreDns],
  [/^ConfigMap\/local-path-config$/, convertLocalPath],
  [/^Deployment\/metrics-server$/, (draft) => draft.assume({ "metricsServer.enabled": true })],
  [/^GatewayClass\//, (draft, { root }) => enableGatewayApi(draft, root)],
  [/^HelmChartConfig\/rke2-traefik$/, convertRke2Traefik],
];

const findConverter = ({ kind, name }: Manifest): Converter | undefined =>
  CONVERTERS.find(([pattern]) => pattern.test(`${kind}/${name}`))?.[1];

export const isConvertible = (manifest: Manifest): boolean => findConverter(manifest) !== undefined;

/** Call after `ingress.controller` is set. Returns the manifests that it does not convert. */
export function convertObjects(draft: Draft, manifests: Manifest[]): Manifest[] {
  for (const manifest of manifests) findConverter(manifest)?.(draft, manifest, manifests);
  return manifests.filter((manifest) => !isConvertible(manifest));
}

/** Call after `ingress.controller` is set. A cluster that had none opens no port of its nodes for Traefik. */
export function enableGatewayApi(draft: Draft, setting: Setting): void {
  const hadNoController = draft.value("ingress.controller") === "none";
  if (hadNoController)
    draft.assume({ "ingress.controller": "traefik", "ingress.mode": "overlay", "ingress.defaultClass": false });
  draft.assume({ "ingress.gatewayApi": true });
  const exposure = hadNoController ? ", through its Service only; see ingress.mode and ingress.serviceType" : "";
  setting.note(`Traefik serves the Gateways of the class traefik${exposure}`, "high");
}

function convertKubeVip(draft: Draft, { kind, root }: Manifest): void {
  const pod = kind === "Pod" ? root.get("spec") : root.get("spec", "template", "spec");
  const variables = pod
    .get("containers")
    .items()
    .flatMap((container) => container.get("env").items());
  const findVariable = (...names: string[]): Setting | undefined =>
    variables.find((variable) => names.includes(getRawText(variable, "name")))?.get("value");
  const address = findVariable("address", "vip_address");
  if (address && findVariable("cp_enable")?.flag())
    convertVirtualIp(draft, address, address.texts(), findVariable("bgp_enable")?.flag());
  const services = findVariable("svc_enable");
  if (services?.flag()) services.note("Services get their addresses from loadBalancer.addresses; check that it is set");
}

function convertKubeVipPools(draft: Draft, { root }: Manifest): void {
  for (const [key, ranges] of root.get("data").entries()) {
    if (/^(range|cidr)-/.test(key)) convertAddressPool(draft, ranges);
    if (!/^(range|cidr)-global$/.test(key)) ranges.note("Hawser has one pool for all namespaces, with no options");
  }
}

function convertMetalLbPool(draft: Draft, { name, root }: Manifest, all: Manifest[]): void {
  const isAdvertisedBy = (advertisementKind: string): boolean =>
    all.some(({ kind, root }) => {
      const pools = kind === advertisementKind && root.get("spec", "ipAddressPools").texts();
      return pools && (pools.length === 0 || pools.includes(name));
    });
  const addresses = root.get("spec", "addresses");
  if (isAdvertisedBy("BGPAdvertisement") && !isAdvertisedBy("L2Advertisement")) addresses.skip(BGP_REASON, "high");
  else convertAddressPool(draft, addresses, root.get("spec", "autoAssign"));
  root.get("spec", "serviceAllocation").skip("Hawser has one pool for all Services");
}

function convertCoreDns(draft: Draft, { root }: Manifest): void {
  convertCorefile(draft, root.get("data", "Corefile"), getRawText(root, "data", "Corefile"));
}

/** Parses the YAML or JSON in a string value. Returns an empty object if it is malformed. */
function parseEmbedded(root: Setting, ...keys: string[]): ReturnType<typeof parse> {
  return attempt(() => parse(getRawText(root, ...keys), { logLevel: "error" }))[1] ?? {};
}

function convertLocalPath(draft: Draft, { root }: Manifest): void {
  const entries = [parseEmbedded(root, "data", "config.json").nodePathMap ?? []].flat();
  const [first, ...others] = entries.flatMap((entry) => entry?.paths ?? []);
  const directory = new Setting({ value: typeof first === "string" ? first : null }, root.path, root.origin);
  draft.assume({ "storage.localPath.enabled": true, "storage.localPath.directory": directory.text() });
  if (others.length > 0) root.note("only the first path is carried over, and it applies to every node");
}

function convertRke2Traefik(draft: Draft, { root }: Manifest): void {
  const values = parseEmbedded(root, "spec", "valuesContent");
  if (values.providers?.kubernetesGateway?.enabled === true) enableGatewayApi(draft, root);
  root.note("only providers.kubernetesGateway.enabled is carried over; Traefik's flags go in ingress.extraArgs");
}
