/** The pods that the cases and the random policies use, and a compact notation for connections between them. */
import { afterAll, beforeAll, expect } from "vitest";
import type { PolicyObject, Protocol } from "../../../src/policy/model.ts";
import { addSentinel } from "./barrier.ts";
import { type PodOptions, PolicyFixture } from "./fixture.ts";
import { getVerdict } from "./prober.ts";

export const HOST_PORT = 8888;
export const FAMILIES = [4, 6] as const;

export const NAMESPACES: Record<string, Record<string, string>> = {
  shop: { team: "shop", env: "prod" },
  ops: { team: "ops", env: "prod" },
  dev: { team: "shop" },
};

const port = (name: string, containerPort: number, protocol = "TCP") => ({ name, containerPort, protocol });

export const PODS: Record<string, PodOptions> = {
  "shop/web": {
    node: "a",
    labels: { app: "web", tier: "front" },
    ports: [{ ...port("http", 80), hostPort: HOST_PORT }, port("dns", 81, "UDP"), port("signal", 8080, "SCTP")],
  },
  "shop/api": { node: "a", labels: { app: "api", tier: "back" } },
  "shop/db": { node: "b", labels: { app: "db", tier: "back" }, ports: [port("http", 8080), port("dns", 81)] },
  "shop/cache": { node: "b", labels: { app: "cache" } },
  "ops/monitor": { node: "a", labels: { app: "monitor" }, ports: [port("http", 81)] },
  "dev/api": { node: "b", labels: { app: "api" } },
};

export function useShopFixture(network?: Record<string, unknown>): () => PolicyFixture {
  let fixture: PolicyFixture;
  beforeAll(async () => {
    fixture = await PolicyFixture.start({ network });
    await createShopPods(fixture);
  });
  afterAll(() => fixture?.stop());
  return () => fixture;
}

async function createShopPods(fixture: PolicyFixture) {
  await Promise.all(Object.entries(NAMESPACES).map(([name, labels]) => fixture.namespace(name, labels)));
  await Promise.all(
    ["a", "b"].map(async (node) => {
      for (const [name, pod] of Object.entries(PODS)) if (pod.node === node) await fixture.addPod(name, pod);
      await addSentinel(fixture, node);
    }),
  );
}

export const selectApp = (name: string) => ({ matchLabels: { app: name } });

let serial = 0;

/** Selects the pods of one app in `shop`, or all of them. */
export function buildPolicy(selected: string | undefined, spec: object): PolicyObject {
  return {
    metadata: { name: `policy-${serial++}`, namespace: "shop" },
    spec: { podSelector: selected ? selectApp(selected) : {}, ...spec },
  };
}

export const buildIngressPolicy = (name: string, ...ingress: object[]) => buildPolicy(name, { ingress });
export const buildEgressPolicy = (name: string, ...egress: object[]) =>
  buildPolicy(name, { policyTypes: ["Egress"], egress });
export const selectPods = (name: string) => ({ podSelector: selectApp(name) });
export const buildIpBlock = (cidr: string, ...except: string[]) => ({ ipBlock: { cidr, except } });

/** "FROM TO PORT[/PROTOCOL]", and " v4" or " v6" where it is about one family. */
export function listConnections(lines: string[]) {
  return lines.flatMap((line) => {
    const [from = "", to = "", target = "", only] = line.split(" ");
    const [port, protocol = "TCP"] = target.split("/");
    return FAMILIES.filter((family) => !only || only === `v${family}`).map((family) => {
      const name = `${from} ${to} ${target} v${family}`;
      return { name, from, to, port: Number(port), protocol: protocol as Protocol, family };
    });
  });
}

export async function probeTraffic(fixture: PolicyFixture, lines: string[], idleTimeoutSeconds?: number) {
  const connections = listConnections(lines);
  const outcomes = await fixture.prober.probe(
    connections.map(({ from, to, port, protocol, family }) => ({
      host: from,
      address: fixture.address(to, family),
      port,
      protocol,
    })),
    idleTimeoutSeconds,
  );
  return Object.fromEntries(outcomes.map((outcome, index) => [connections[index]?.name, getVerdict(outcome)]));
}

export interface Expected {
  open?: string[];
  closed?: string[];
}

export function computeVerdicts({ open = [], closed = [] }: Expected) {
  return Object.fromEntries([
    ...listConnections(open).map(({ name }) => [name, "open"]),
    ...listConnections(closed).map(({ name }) => [name, "closed"]),
  ]);
}

/** Sends real packets, once. */
export async function expectTraffic(fixture: PolicyFixture, expected: Expected) {
  const { open = [], closed = [] } = expected;
  // The timeout elapses only if a response is missing, so it can be long for `open`.
  const actual = { ...(await probeTraffic(fixture, open, 0.5)), ...(await probeTraffic(fixture, closed)) };
  expect(actual).toEqual(computeVerdicts(expected));
}
