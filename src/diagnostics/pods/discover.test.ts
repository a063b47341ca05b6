import { expect, it } from "vitest";
import { Kube } from "../../kube/client.ts";
import { discoverServices } from "./discover.ts";

it.each([
  ["ContainerCreating", []],
  ["ImagePullBackOff", ["w-1"]],
  ["CreateContainerConfigError", ["w-1"]],
])("selects the ingress targets for a controller pod in %s", async (reason, expected) => {
  const pod = {
    spec: { nodeName: "w-1", containers: [{ ports: [{ name: "web", containerPort: 8000 }] }] },
    status: { phase: "Pending", podIP: "10.244.1.2", containerStatuses: [{ state: { waiting: { reason } } }] },
  };
  const ingressClass = { spec: { controller: "traefik.io/ingress-controller" } };
  const kube = new Kube(async ({ path }) => {
    const items = path.includes("/pods") ? [pod] : path.includes("/ingressclasses") ? [ingressClass] : [];
    return { status: 200, body: { items, metadata: {} } };
  });
  expect((await discoverServices(kube)).ingress?.controllers.map(({ node }) => node)).toEqual(expected);
});
