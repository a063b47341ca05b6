/** Floating addresses in the lab, as the host `outsider` sees them. */
import type { V1Service } from "@kubernetes/client-node";
import { execOnHost, type Lab } from "../../../src/lab/index.ts";
import { FLOATING } from "../../../src/protocol/floating-addresses.ts";
import { type Family, joinHostPort } from "../../../src/util/address.ts";
import { waitFor } from "../../../src/util/wait.ts";

/** An unused address on the lab's link, for an `index` from 3 to 10 or from 210 to 254. */
export function getLinkAddress({ gateway }: Lab, index: number, family: Family = 4) {
  return (family === 4 ? gateway.ipv4 : gateway.ipv6).replace(/1$/, String(index));
}

export async function listHolders(lab: Lab, hosts: string[], address: string) {
  const listings = hosts.map((host) => execOnHost(lab, host, ["ip", "-oneline", "address", "show", "dev", "eth0"]));
  const outputs = await Promise.all(listings);
  return hosts.filter((_, index) => outputs[index]?.stdout.includes(` ${address}/`));
}

export function waitForHolder(lab: Lab, hosts: string[], address: string) {
  return waitFor(`one holder of ${address}`, { timeoutSeconds: 20 }, async () => {
    const holders = await listHolders(lab, hosts, address);
    if (holders.length !== 1 || !holders[0]) throw new Error(`the holders are [${holders}]`);
    return holders[0];
  });
}

/** Stops `units` on the other hosts until `target` has all of `addresses`. No address moves back afterwards. */
export async function moveAddresses(
  lab: Lab,
  hosts: string[],
  target: string,
  addresses: string[],
  units: string[] = [FLOATING.unit],
) {
  const others = hosts.filter((host) => host !== target);
  const control = (verb: string) =>
    Promise.all(others.map((host) => execOnHost(lab, host, ["systemctl", verb, ...units])));
  await control("stop");
  try {
    for (const address of addresses) await waitForHolder(lab, [target], address);
  } finally {
    await control("start");
  }
}

export async function fetchFromOutside(lab: Lab, address: string, port: number, path = "/") {
  const url = `${port === 6443 ? "https" : "http"}://${joinHostPort(address, port)}${path}`;
  return (await execOnHost(lab, "outsider", ["curl", "-gksSm2", url])).stdout;
}

export function buildLoadBalancerService(name: string, spec: object = {}, annotations: Record<string, string> = {}) {
  const defaults = { type: "LoadBalancer", selector: { app: "web" }, ports: [{ port: 80, targetPort: 8080 }] };
  return {
    apiVersion: "v1",
    kind: "Service",
    metadata: { name, namespace: "default", annotations },
    spec: { ...defaults, ...spec },
  };
}

export const listServiceAddresses = (service: V1Service | undefined) =>
  service?.status?.loadBalancer?.ingress?.map(({ ip = "" }) => ip) ?? [];
