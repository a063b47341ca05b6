/** Verdicts as the Kubernetes documentation gives them. web, api and monitor are on node a; the rest are on b. */
import type { PolicyObject } from "../../../src/policy/model.ts";
import { buildEgressPolicy, buildIngressPolicy, buildIpBlock, buildPolicy, type Expected, selectPods } from "./shop.ts";

const selectTeam = (name: string) => ({ namespaceSelector: { matchLabels: { team: name } } });
const buildSelector = (key: string, operator: string, ...values: string[]) => ({
  matchExpressions: [{ key, operator, values }],
});
const LOCAL_BLOCKS = [
  buildIpBlock("192.0.2.0/24", "192.0.2.128/25"),
  buildIpBlock("2001:db8::/64", "2001:db8::200/120"),
];
const expandProtocols = (line: string) => ["TCP", "UDP", "SCTP"].map((protocol) => `${line}/${protocol}`);

export const CASES: Record<string, Expected & { policies: PolicyObject[] }> = {
  "without policies everything is allowed": {
    policies: [],
    open: ["shop/api shop/web 80", "dev/api shop/web 80", "outside-100 shop/db 80", "shop/db outside-100 80"].flatMap(
      expandProtocols,
    ),
  },
  "an empty policy denies all ingress to its namespace, and nothing else": {
    policies: [buildPolicy(undefined, {})],
    open: ["shop/web ops/monitor 80", "shop/web dev/api 80", "shop/db outside-100 80"].flatMap(expandProtocols),
    closed: ["shop/api shop/web 80", "shop/db shop/web 80", "outside-100 shop/db 80"].flatMap(expandProtocols),
  },
  "denying all egress leaves ingress, and its responses, alone": {
    policies: [buildEgressPolicy("web")],
    open: ["shop/api shop/web 80", "shop/db shop/web 80"].flatMap(expandProtocols),
    closed: ["shop/api", "shop/db", "outside-100", "node:a", "node:b"].flatMap((to) =>
      expandProtocols(`shop/web ${to} 80`),
    ),
  },
  "a pod cannot be cut off from itself or from its own node": {
    policies: [buildPolicy(undefined, { policyTypes: ["Ingress", "Egress"] })],
    open: ["shop/web shop/web 80", "node:a shop/web 80", "node:b shop/db 81/UDP"],
    closed: ["node:b shop/web 80", "node:a shop/db 81/UDP"],
  },
  "an empty rule allows everything, whatever other policies say": {
    policies: [
      buildPolicy(undefined, { policyTypes: ["Ingress", "Egress"] }),
      buildIngressPolicy("web", {}),
      buildEgressPolicy("db", {}),
    ],
    open: ["shop/db shop/web 80", "outside-100 shop/web 81/SCTP", "shop/db outside-200 80"],
    closed: ["shop/api shop/web 80"],
  },
  "empty lists of peers and ports mean any": {
    policies: [buildIngressPolicy("web", { from: [], ports: [] })],
    open: ["dev/api shop/web 80", "outside-100 shop/web 81/UDP"],
  },
  "without policyTypes, egress rules isolate both directions": {
    policies: [buildPolicy("web", { egress: [{ to: [selectPods("db")] }] })],
    open: ["shop/web shop/db 80"],
    closed: ["shop/web shop/api 80", "shop/db shop/web 80"],
  },
  "rules for a direction that policyTypes leaves out are ignored": {
    policies: [buildPolicy("web", { policyTypes: ["Ingress"], ingress: [{}], egress: [{ to: [selectPods("db")] }] })],
    open: ["shop/web shop/api 80"],
  },
  "a podSelector means the policy's own namespace": {
    policies: [
      buildIngressPolicy("web", { from: [selectPods("api")] }),
      buildIngressPolicy("db", { from: [selectPods("api")] }),
    ],
    open: ["shop/api shop/web 80", "shop/api shop/db 80"],
    closed: ["dev/api shop/web 80", "dev/api shop/db 80", "shop/cache shop/db 80", "outside-100 shop/web 80"],
  },
  "a namespaceSelector means all pods there": {
    policies: [
      buildIngressPolicy("db", { from: [selectTeam("ops")] }),
      buildEgressPolicy("web", { to: [selectTeam("shop")] }),
    ],
    open: ["ops/monitor shop/db 80", "shop/web dev/api 80", "shop/web shop/api 80"],
    closed: ["shop/cache shop/db 80", "dev/api shop/db 80", "shop/web ops/monitor 80"],
  },
  "an empty namespaceSelector means every pod, and nothing outside": {
    policies: [buildIngressPolicy("web", { from: [{ namespaceSelector: {} }] })],
    open: ["dev/api shop/web 80", "ops/monitor shop/web 80"],
    closed: ["outside-100 shop/web 80", "node:b shop/web 80"],
  },
  "a namespace can be selected by its name": {
    policies: [
      buildIngressPolicy("web", {
        from: [{ namespaceSelector: buildSelector("kubernetes.io/metadata.name", "In", "dev") }],
      }),
    ],
    open: ["dev/api shop/web 80"],
    closed: ["shop/api shop/web 80"],
  },
  "two selectors in one peer must both match": {
    policies: [buildIngressPolicy("web", { from: [{ ...selectTeam("shop"), ...selectPods("api") }] })],
    open: ["shop/api shop/web 80", "dev/api shop/web 80"],
    closed: ["shop/db shop/web 80", "ops/monitor shop/web 80"],
  },
  "of two peers either may match": {
    policies: [buildIngressPolicy("web", { from: [selectTeam("ops"), selectPods("db")] })],
    open: ["ops/monitor shop/web 80", "shop/db shop/web 80"],
    closed: ["shop/api shop/web 80", "dev/api shop/web 80"],
  },
  "In needs the label, and NotIn is met without it": {
    policies: [
      buildIngressPolicy("web", { from: [{ podSelector: buildSelector("app", "In", "api", "cache") }] }),
      buildIngressPolicy("api", { from: [{ podSelector: buildSelector("tier", "NotIn", "back") }] }),
    ],
    open: ["shop/api shop/web 80", "shop/cache shop/web 80", "shop/web shop/api 80", "shop/cache shop/api 80"],
    closed: ["shop/db shop/web 80", "shop/db shop/api 80"],
  },
  "Exists and DoesNotExist select subjects and namespaces": {
    policies: [
      buildPolicy(undefined, {
        podSelector: buildSelector("tier", "Exists"),
        ingress: [{ from: [{ namespaceSelector: buildSelector("env", "DoesNotExist") }] }],
      }),
    ],
    open: ["dev/api shop/web 80", "dev/api shop/db 80", "ops/monitor shop/cache 80"],
    closed: ["ops/monitor shop/web 80", "ops/monitor shop/db 80"],
  },
  "both the sender's egress and the receiver's ingress must allow": {
    policies: [
      buildEgressPolicy("api", { ports: [{ port: 80 }, { port: 81 }] }),
      ...["web", "db"].map((name) => buildIngressPolicy(name, { ports: [{ port: 81 }, { port: 8080 }] })),
    ],
    open: ["shop/api shop/web 81", "shop/api shop/db 81"],
    closed: ["shop/api shop/web 80", "shop/api shop/db 80", "shop/api shop/web 8080", "shop/api shop/db 8080"],
  },
  "policies add up, but one rule's peers do not get another's ports": {
    policies: [
      buildIngressPolicy("web", { from: [selectPods("api")], ports: [{ port: 80 }] }),
      buildIngressPolicy("web", { from: [selectPods("db")], ports: [{ port: 81 }] }),
    ],
    open: ["shop/api shop/web 80", "shop/db shop/web 81"],
    closed: ["shop/api shop/web 81", "shop/db shop/web 80"],
  },
  "a port is TCP unless it says otherwise": {
    policies: [
      buildIngressPolicy("db", {
        ports: [{ port: 80 }, { port: 81, protocol: "UDP" }, { port: 8080, protocol: "SCTP" }],
      }),
    ],
    open: ["shop/web", "shop/cache"].flatMap((from) =>
      ["80", "81/UDP", "8080/SCTP"].map((port) => `${from} shop/db ${port}`),
    ),
    closed: ["80/UDP", "80/SCTP", "81", "81/SCTP", "8080", "8080/UDP"].map((port) => `shop/web shop/db ${port}`),
  },
  "a protocol without a port means all of its ports": {
    policies: [buildEgressPolicy("web", { ports: [{ protocol: "SCTP" }] })],
    open: ["shop/web shop/db 1/SCTP", "shop/web shop/api 65535/SCTP", "shop/web outside-100 80/SCTP"],
    closed: ["shop/web shop/db 80", "shop/web shop/db 80/UDP"],
  },
  "endPort includes both ends": {
    policies: [
      buildIngressPolicy("db", { ports: [{ port: 81, endPort: 8080 }] }),
      buildEgressPolicy("api", { ports: [{ protocol: "SCTP", port: 100, endPort: 200 }] }),
    ],
    open: ["shop/web shop/db 81", "shop/web shop/db 8080", "shop/api shop/web 100/SCTP", "shop/api shop/web 200/SCTP"],
    closed: ["shop/web shop/db 80", "shop/api shop/web 99/SCTP", "shop/api shop/web 201/SCTP"],
  },
  "many overlapping ranges each keep their own peers": {
    policies: [
      buildIngressPolicy(
        "db",
        { from: [selectPods("web")], ports: [{ port: 81, endPort: 9000 }] },
        ...Array.from({ length: 100 }, (_, n) => ({
          from: LOCAL_BLOCKS,
          ports: [{ port: 100 + n, endPort: 8080 + n }],
        })),
      ),
    ],
    open: ["shop/web shop/db 81", "shop/web shop/db 8080", "outside-100 shop/db 8080"],
    closed: ["shop/web shop/db 80", "outside-100 shop/db 81", "outside-200 shop/db 8080", "shop/api shop/db 8080"],
  },
  "a named port in ingress is each receiver's own": {
    policies: [buildPolicy(undefined, { ingress: [{ ports: [{ port: "http" }] }] })],
    open: ["dev/api shop/web 80", "dev/api shop/db 8080"],
    closed: ["dev/api shop/web 8080", "dev/api shop/db 80", "dev/api shop/api 80"],
  },
  "a named port in egress is the receiver's, with its protocol": {
    policies: [
      buildEgressPolicy("cache", {
        ports: [{ port: "http" }, { port: "dns", protocol: "UDP" }, { port: "signal", protocol: "SCTP" }],
      }),
    ],
    open: ["shop/web 80", "shop/db 8080", "ops/monitor 81", "shop/web 81/UDP", "shop/web 8080/SCTP"].map(
      (to) => `shop/cache ${to}`,
    ),
    closed: ["shop/web 8080", "shop/db 80", "shop/db 81/UDP", "shop/db 81", "outside-100 80"].map(
      (to) => `shop/cache ${to}`,
    ),
  },
  "an ipBlock admits its range, but for the exceptions": {
    policies: [buildIngressPolicy("web", { from: LOCAL_BLOCKS }), buildEgressPolicy("db", { to: LOCAL_BLOCKS })],
    open: ["outside-100 shop/web 80", "shop/db outside-100 80"].flatMap(expandProtocols),
    closed: ["outside-200 shop/web 80", "shop/db outside-200 80", "shop/api shop/web 80"].flatMap(expandProtocols),
  },
  "an exception denies nothing that another block admits": {
    policies: [
      buildIngressPolicy(
        "web",
        { from: LOCAL_BLOCKS },
        { from: [buildIpBlock("192.0.2.200/32"), buildIpBlock("2001:db8::200/128")] },
      ),
    ],
    open: ["outside-100 shop/web 80", "outside-200 shop/web 80"],
  },
  "an ipBlock is of one family": {
    policies: [
      buildIngressPolicy("web", { from: [buildIpBlock("0.0.0.0/0")] }),
      buildEgressPolicy("db", { to: [buildIpBlock("::/0")] }),
    ],
    open: ["outside-100 shop/web 80 v4", "shop/db outside-100 80 v6"],
    closed: ["outside-100 shop/web 80 v6", "shop/db outside-100 80 v4"],
  },
};
