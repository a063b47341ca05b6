import { LAST_PORT, PROTOCOLS, type Protocol } from "../../policy/model.ts";
import { isAddress, toCanonicalAddress } from "../../util/address.ts";
import { UsageError } from "../../util/errors.ts";

export type End =
  | { kind: "pod" | "service"; namespace: string; name: string }
  | { kind: "node"; name: string }
  | { kind: "address"; address: string };

export interface Question {
  from: End;
  to: End;
  /** A string names a port of the receiver, which also determines the protocol unless `protocol` is set. */
  port: number | string;
  protocol: Protocol | undefined;
}

const NAME = /^[a-z\d]([a-z\d.-]*[a-z\d])?$/;

export function parseQuestion(from: string, to: string, port: string, namespace = "default"): Question {
  const question = { from: parseEndpoint(from, namespace), to: parseEndpoint(to, namespace), ...parsePort(port) };
  if (question.from.kind === "service") {
    throw new UsageError("A Service opens no connections.", { fix: "Specify a pod or a workload as FROM." });
  }
  return question;
}

function parseEndpoint(text: string, defaultNamespace: string): End {
  const address = text.replace(/^\[(.*)\]$/, "$1");
  if (isAddress(address)) return { kind: "address", address: toCanonicalAddress(address) };
  const [, kind = "pod", explicitNamespace, name = ""] =
    /^(?:(pod|node|service|svc):)?(?:([^/]*)\/)?(.*)$/s.exec(text) ?? [];
  const namespace = explicitNamespace ?? defaultNamespace;
  if (NAME.test(name) && NAME.test(namespace) && !/^[\d.]+\.\d+$/.test(explicitNamespace ?? name)) {
    if (kind !== "node") return { kind: kind === "pod" ? kind : "service", namespace, name };
    if (explicitNamespace === undefined) return { kind, name };
  }
  throw new UsageError(`${JSON.stringify(text)} names no pod, Service, node or address.`, {
    fix: "Write NAMESPACE/POD, NAMESPACE/WORKLOAD, service:NAMESPACE/NAME, node:NAME or one IP address.",
  });
}

function parsePort(text: string): Pick<Question, "port" | "protocol"> {
  const [, protocolPrefix, port = "", protocolSuffix] =
    /^(?:(tcp|udp|sctp)[/:])?(.*?)(?:\/(tcp|udp|sctp))?$/is.exec(text) ?? [];
  const protocol = PROTOCOLS.find((name) => name === `${protocolPrefix ?? ""}${protocolSuffix ?? ""}`.toUpperCase());
  if (!protocolPrefix || !protocolSuffix) {
    if (/^\d+$/.test(port) && Number(port) >= 1 && Number(port) <= LAST_PORT) return { port: Number(port), protocol };
    if (NAME.test(port) && /[a-z]/.test(port)) return { port, protocol };
  }
  throw new UsageError(`${JSON.stringify(text)} is not a port.`, {
    fix: `Write a number from 1 to ${LAST_PORT} or a port's name, and /udp or /sctp after it unless it is TCP.`,
  });
}
