import { readFileSync } from "node:fs";
import { toNodeInfo } from "../../blueprint/node-info.ts";
import { Kube } from "../../kube/client.ts";
import { createHttpsTransport, type Endpoint } from "../../kube/https.ts";
import type { AgentConfig, ControllerConfigs, NodeInfo } from "../../protocol/agent-config.ts";
import { PATHS } from "../../protocol/paths.ts";
import { readJsonIfValid, writeText } from "../files.ts";
import { readTokenClaims, requestToken } from "../token.ts";
import { startDefaultAccounts } from "./cis/default-accounts.ts";
import { startHostPolicy } from "./cis/host-policy.ts";
import { startRelay } from "./cis/relay.ts";
import type { ControllerContext, Informer } from "./context.ts";
import { startFirewall } from "./firewall.ts";
import { startAddressAllocator } from "./floating-addresses/allocator.ts";
import { removeHostState } from "./floating-addresses/host-state.ts";
import { startFloatingAddresses } from "./floating-addresses/index.ts";
import { startForwarding } from "./forwarding.ts";
import { startHostPorts } from "./host-ports.ts";
import { startInformer } from "./informer.ts";
import { startMesh } from "./mesh/index.ts";
import { startMetricsApi } from "./metrics-api.ts";
import { startPolicy } from "./policy/index.ts";
import { reconcile } from "./reconcile.ts";
import { startServiceRules } from "./service-rules.ts";
import { startServingCertificates } from "./serving-certificates/index.ts";

const RENEW_AFTER_MS = 30 * 24 * 3600 * 1000;
/** New pods stay isolated until the agent has reached the API. */
const HANDSHAKE_TIMEOUT_MS = 5000;

type Starters = {
  [Name in keyof Required<ControllerConfigs>]: (
    config: Required<ControllerConfigs>[Name],
    context: ControllerContext,
  ) => void;
};

const CONTROLLERS: Starters = {
  firewall: startFirewall,
  forwarding: startForwarding,
  mesh: startMesh,
  policy: startPolicy,
  servingCertificates: startServingCertificates,
  hostPolicy: startHostPolicy,
  defaultAccounts: startDefaultAccounts,
  relay: startRelay,
  metricsApi: startMetricsApi,
  floatingAddresses: startFloatingAddresses,
  addressAllocator: startAddressAllocator,
};

/** The agent as a systemd service. */
export function runDaemon(): void {
  const { node, server, duties: controllers }: AgentConfig = JSON.parse(readFileSync(PATHS.agentConfig, "utf8"));
  const endpoint: Endpoint = {
    server,
    handshakeMs: HANDSHAKE_TIMEOUT_MS,
    options: () => ({
      ca: readFileSync(PATHS.ca),
      headers: { authorization: `Bearer ${readFileSync(PATHS.token, "utf8")}` },
    }),
  };
  const kube = new Kube(createHttpsTransport(endpoint));
  const readKubeletTlsOptions: Endpoint["options"] = () => {
    const pem = readFileSync(PATHS.kubeletCredential);
    return { ca: readFileSync(PATHS.ca), cert: pem, key: pem };
  };
  const context: ControllerContext = {
    node,
    kube,
    endpoint,
    kubeletClient: new Kube(createHttpsTransport({ ...endpoint, options: readKubeletTlsOptions })),
    nodes: withDiskCache(startInformer(endpoint, "/api/v1/nodes", toNodeInfo)),
    watch: (path, transform) => startInformer(endpoint, path, transform),
    reconcile,
  };
  reconcile("token", [], () => renewToken(kube, node));
  startHostPorts(context);
  startServiceRules(context);
  if (!controllers.floatingAddresses) reconcile("floating addresses", [], removeHostState);
  const startController = <Name extends keyof ControllerConfigs>(name: Name, config: ControllerConfigs[Name]): void => {
    if (config) CONTROLLERS[name](config as Required<ControllerConfigs>[Name], context);
  };
  for (const name of Object.keys(controllers) as (keyof ControllerConfigs)[]) startController(name, controllers[name]);
}

/** Caches the nodes on disk, so that a host has its peers before the API responds. */
function withDiskCache(live: Informer<ReadonlyMap<string, NodeInfo>>): Informer<NodeInfo[]> {
  let current = readJsonIfValid<NodeInfo[]>(PATHS.members) ?? readJsonIfValid<NodeInfo[]>(PATHS.firstMembers);
  live.onChange(() => {
    current = [...(live.current?.values() ?? [])];
  });
  let saved = current;
  reconcile("members", [live], async () => {
    if (saved !== current) writeText(PATHS.members, JSON.stringify(current), 0o600, { durable: true });
    saved = current;
  });
  return {
    get current() {
      return current;
    },
    onChange: live.onChange,
  };
}

async function renewToken(kube: Kube, node: string): Promise<void> {
  const claims = readTokenClaims();
  if (!claims || Date.now() < claims.issued + Math.min(RENEW_AFTER_MS, (claims.expires - claims.issued) / 2)) return;
  writeText(PATHS.token, await requestToken(kube, claims.account, node), 0o600, { durable: true });
}
