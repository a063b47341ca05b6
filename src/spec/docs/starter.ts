import { Document, visit } from "yaml";
import type { Spec } from "../schema.ts";

export const SCHEMA_FILE = "hawser.schema.json";

export interface StarterAnswers {
  name: string;
  /** Each is `ADDRESS` or `NAME=ADDRESS`. */
  controlPlanes: string[];
  workers: string[];
  sshUser?: string;
  sshKey?: string;
  kubernetes?: string;
  podCidrs?: string[];
  serviceCidrs?: string[];
}

/** Converts `answers` to cluster.yaml input. Without workers, the control planes run the workloads. */
export function buildStarterInput(answers: StarterAnswers): Record<string, unknown> {
  const roles = answers.workers.length > 0 ? ["control-plane"] : ["control-plane", "worker"];
  return {
    apiVersion: "hawser/v1",
    name: answers.name,
    ssh: answers.sshUser || answers.sshKey ? { user: answers.sshUser, key: answers.sshKey } : undefined,
    nodes: [
      ...answers.controlPlanes.map((host, index) => ({ ...parseNamedHost(host, `cp-${index + 1}`), roles })),
      ...answers.workers.map((host, index) => ({ ...parseNamedHost(host, `w-${index + 1}`), roles: ["worker"] })),
    ],
    kubernetes: { version: answers.kubernetes },
    network: { podCidrs: answers.podCidrs, serviceCidrs: answers.serviceCidrs },
  };
}

function parseNamedHost(host: string, defaultName: string): { name: string; address: string } {
  const [, name = defaultName, address = host] = /^([^=]+)=(.*)$/.exec(host) ?? [];
  return { name, address };
}

/** Writes the version and ranges explicitly, so that a later Hawser's defaults cannot change them. */
export function formatStarterFile(
  answers: StarterAnswers,
  { kubernetes, network }: Spec,
  hasSchemaFile: boolean,
): string {
  const { podCidrs, serviceCidrs } = network;
  const input = buildStarterInput({ ...answers, kubernetes: kubernetes.version, podCidrs, serviceCidrs });
  const document = new Document(input, { aliasDuplicateObjects: false });
  visit(document, {
    Seq(_, list, parents) {
      // Only the list of nodes is long enough to need a line for each item.
      list.flow = parents.length > 3;
    },
  });
  const text = document
    .toString({ flowCollectionPadding: false, lineWidth: 0 })
    .replace(/^(ssh|nodes|kubernetes):/gm, "\n$&")
    .replace(
      /^network:/m,
      "\n# These ranges must not overlap any network that your hosts use, and cannot change later.\n$&",
    );
  const modeline = hasSchemaFile ? `# yaml-language-server: $schema=./${SCHEMA_FILE}\n` : "";
  return `${modeline}# \`hawser explain FIELD\` describes any field; \`hawser validate\` checks this file.\n${text}`;
}
