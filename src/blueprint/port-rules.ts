import { PORTS } from "../spec/ports.ts";
import type { Issue, Path } from "../spec/problem.ts";
import type { Rule } from "../spec/rules/rule.ts";
import type { Spec } from "../spec/schema.ts";
import { parsePortRange } from "../spec/syntax.ts";
import { getPlugin } from "./plugins/index.ts";

const NODE_PORTS = ["network", "nodePortRange"];
/** Linux's default for net.ipv4.ip_local_port_range. */
const EPHEMERAL = { from: 32768, to: 60999 };

interface Listener {
  protocol: "TCP" | "UDP";
  port: number;
  owner: string;
  /** The field that sets `port`; a fixed port has none. */
  path?: Path;
}

/** Every listener on nodes' own addresses. A section that opens a port adds it here. */
function listListeners(spec: Spec): Listener[] {
  const fixed = Object.entries(PORTS).map(([name, port]): Listener => {
    const words = name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`).replace("api", "API");
    return { protocol: "TCP", port, owner: `the ${words} port` };
  });
  return [...fixed, ...listPluginListeners(spec), ...listSshListeners(spec), ...listIngressListeners(spec)];
}

/** The tunnel is last, so that a conflict is reported at `network.port`. */
function listPluginListeners(spec: Spec): Listener[] {
  const plugin = getPlugin(spec);
  // The flows of an external plugin are firewall rules, and may name any port.
  const flows = plugin.traits(spec).external ? [] : (plugin.flows?.(spec) ?? []);
  const { port } = spec.network;
  const tunnelFlow = flows.find(({ protocol, fromPort }) => protocol === "udp" && fromPort === port);
  const listeners = flows.flatMap((flow): Listener[] => {
    if (flow === tunnelFlow || !flow.fromPort) return [];
    return [{ protocol: flow.protocol === "tcp" ? "TCP" : "UDP", port: flow.fromPort, owner: `the ${flow.name} port` }];
  });
  return port ? [...listeners, { protocol: "UDP", port, owner: "the tunnel", path: ["network", "port"] }] : listeners;
}

/** In `overlay` mode too, so that a change of mode never needs a change of ports. */
function listIngressListeners({ ingress }: Spec): Listener[] {
  if (ingress.controller === "none") return [];
  return [
    { protocol: "TCP", port: ingress.httpPort, owner: "HTTP ingress", path: ["ingress", "httpPort"] },
    { protocol: "TCP", port: ingress.httpsPort, owner: "HTTPS ingress", path: ["ingress", "httpsPort"] },
  ];
}

function listSshListeners({ ssh, nodes }: Spec): Listener[] {
  const paths = new Map<number, Path>();
  for (const [index, node] of nodes.entries()) {
    // At any other address the port may be forwarded, so it does not identify the host's own port.
    const isDirect = node.internalAddress.length === 0 || node.internalAddress.includes(node.address);
    const port = isDirect ? (node.ssh.port ?? 22) : 22;
    if (!paths.has(port))
      paths.set(port, port === (ssh.port ?? 22) ? ["ssh", "port"] : ["nodes", index, "ssh", "port"]);
  }
  return [...paths].map(([port, path]) => ({ protocol: "TCP", port, owner: "SSH", path }));
}

function* checkPortConflicts(spec: Spec): Iterable<Issue> {
  const listenersByPort = new Map<string, Listener>();
  for (const listener of listListeners(spec)) {
    const name = `${listener.protocol} ${listener.port}`;
    const existing = listenersByPort.get(name);
    if (!existing) listenersByPort.set(name, listener);
    else {
      const message = `${name} is needed for ${existing.owner}`;
      const uses = existing.path ? [existing.path] : [];
      yield { path: listener.path ?? [], message, fix: `Move ${listener.owner} to another port.`, uses };
    }
  }
}

function* checkNodePortRange(spec: Spec): Iterable<Issue> {
  const range = spec.network.nodePortRange;
  const { from, to } = parsePortRange(range);
  const listenersInRange = listListeners(spec).filter(({ port }) => from <= port && port <= to);
  if (listenersInRange.length > 0) {
    const names = listenersInRange.slice(0, 3).map(({ protocol, port, owner }) => `${protocol} ${port} (${owner})`);
    yield {
      path: NODE_PORTS,
      message: `${range} includes ${names.join(", ")}${listenersInRange.length > 3 ? ` and ${listenersInRange.length - 3} more` : ""}, which a Service could then take over`,
      fix: listenersInRange.every(({ path }) => path)
        ? "Move that port, or the range."
        : "Use a range that leaves them out.",
      uses: listenersInRange.flatMap(({ path }) => (path ? [path] : [])),
    };
  } else if (from <= EPHEMERAL.to && EPHEMERAL.from <= to) {
    yield {
      severity: "warning",
      path: NODE_PORTS,
      message: `${range} overlaps ${EPHEMERAL.from}-${EPHEMERAL.to}, from which Linux picks ports for outgoing connections`,
      fix: `Stay below ${EPHEMERAL.from}, or list the range in the hosts' net.ipv4.ip_local_reserved_ports.`,
    };
  }
}

export const portRules: Rule[] = [checkPortConflicts, checkNodePortRange];
