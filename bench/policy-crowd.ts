/** A large cluster's objects: 100 namespaces, each with 10 apps of 10 pods and 10 policies. */
import { range } from "es-toolkit";
import { NAMESPACE_NAME, type PolicyObject } from "../src/policy/model.ts";

export const WORKLOAD_PORT = 3000;
const LOCAL_PODS = 110;
const [NAMESPACES, APPS, REPLICAS] = [100, 10, 10];

export const workloadNamespaces = range(NAMESPACES).map((index) => ({
  name: `team-${index}`,
  labels: { division: `${index % 10}` },
}));

export const workloadPods = range(NAMESPACES * APPS * REPLICAS).map((index) => {
  const [selectTeam, selectApp, replica] = [
    index % NAMESPACES,
    Math.floor(index / NAMESPACES) % APPS,
    Math.floor(index / 1000),
  ];
  const [node, host] = [Math.floor(index / LOCAL_PODS), index % LOCAL_PODS];
  return {
    namespace: `team-${selectTeam}`,
    name: `app-${selectApp}-${replica}`,
    labels: {
      app: `app-${selectApp}`,
      "app.kubernetes.io/part-of": `team-${selectTeam}`,
      "pod-template-hash": `${selectTeam}x${selectApp}`,
    },
    ports: [{ name: "http", containerPort: WORKLOAD_PORT }],
    /** The first ones are for the fixture's node a, which assigns their addresses. */
    node: node === 0 ? "a" : `far-${node}`,
    addresses: [`10.244.${node + 1}.${host + 2}`, `fd00:244:0:${(node + 1).toString(16)}::${host + 2}`],
  };
});

const selectApp = (index: number) => ({ matchLabels: { app: `app-${index % APPS}` } });
const selectTeam = (index: number) => ({ matchLabels: { [NAMESPACE_NAME]: `team-${index}` } });

/** Every pod is isolated both ways. Each app may call the next, its division's first app, DNS and one outside range. */
export const workloadPolicies: PolicyObject[] = range(NAMESPACES * APPS).map((serial) => {
  const [index, appIndex] = [serial % NAMESPACES, Math.floor(serial / NAMESPACES)];
  const division = { matchLabels: { division: `${index % 10}` } };
  return {
    metadata: { name: `app-${appIndex}`, namespace: `team-${index}` },
    spec: {
      podSelector: selectApp(appIndex),
      ingress: [
        {
          from: [appIndex === 0 ? { namespaceSelector: division } : { podSelector: selectApp(appIndex - 1) }],
          ports: [{ port: "http" }],
        },
        { from: [{ namespaceSelector: selectTeam(1), podSelector: selectApp(9) }], ports: [{ port: 9090 }] },
      ],
      egress: [
        {
          to: [{ podSelector: selectApp(appIndex + 1) }, { namespaceSelector: division, podSelector: selectApp(0) }],
          ports: [{ port: WORKLOAD_PORT }],
        },
        {
          to: [{ namespaceSelector: selectTeam(0), podSelector: selectApp(8) }],
          ports: [{ protocol: "UDP", port: 53 }],
        },
        {
          to: [{ ipBlock: { cidr: `198.18.${index}.0/24`, except: [`198.18.${index}.${appIndex}/32`] } }],
          ports: [{ port: 443 }],
        },
      ],
    },
  };
});
