import { validate } from "../blueprint/validate.ts";
import { quoteValue } from "../spec/problem.ts";
import { UsageError } from "../util/errors.ts";
import { importCapa } from "./capa/index.ts";
import { dropOutOfRangeDnsAddress } from "./common.ts";
import { Draft } from "./draft.ts";
import { importK0sctl } from "./k0sctl/index.ts";
import { IMPORT_KINDS, type ImportKind, KIND_NAMES } from "./kinds.ts";
import { importKubeadm } from "./kubeadm/index.ts";
import { importKubespray } from "./kubespray/index.ts";
import { convertOidc } from "./oidc.ts";
import { formatClusterFile } from "./output.ts";
import { importRke } from "./rke/index.ts";
import { importRke2 } from "./rke2/index.ts";
import { importTerraform } from "./terraform.ts";
import { IMPORTANCES, type ImportOptions, type ImportResult } from "./types.ts";

export type { ImportKind } from "./kinds.ts";
export type { ImportNote, ImportOptions, ImportResult } from "./types.ts";

const IMPORTERS: Record<ImportKind, (paths: string[], draft: Draft) => Promise<void>> = {
  rke: importRke,
  rke2: importRke2,
  kubespray: importKubespray,
  capa: importCapa,
  k0sctl: importK0sctl,
  kubeadm: importKubeadm,
  terraform: importTerraform,
};

/**
 * Turns another tool's files into the text of a cluster.yaml. It reads only those files: it runs nothing, writes
 * nothing and contacts nothing. Throws `UsageError` if they cannot be read as that kind.
 *
 * @example
 * const { yaml, notes } = await importCluster("kubespray", "inventory/prod");
 */
export async function importCluster(
  kind: ImportKind,
  paths: string | string[],
  options: ImportOptions = {},
): Promise<ImportResult> {
  validateArguments(kind, [paths].flat(), options);
  const draft = new Draft(options);
  await IMPORTERS[kind]([paths].flat(), draft);
  convertOidc(draft);
  dropOutOfRangeDnsAddress(draft);
  if (!options.sshUser && (draft.nodes.length === 0 || draft.nodes.some(({ ssh }) => !ssh?.user))) {
    const hosts = draft.nodes.some(({ ssh }) => ssh?.user) ? " for some hosts" : "";
    draft.note(`No SSH user is set${hosts}, so ~/.ssh/config applies. Set ssh.user, or pass --ssh-user.`);
  }
  const yaml = formatClusterFile(draft, kind);
  const { ok, problems } = validate(yaml);
  const notes = [...new Map(draft.notes.map((note) => [JSON.stringify(note), note])).values()].sort(
    (a, b) => IMPORTANCES.indexOf(a.importance) - IMPORTANCES.indexOf(b.importance),
  );
  return { yaml, notes, ok, problems, ...(draft.inlineAddons ? { addons: draft.inlineAddons } : {}) };
}

function validateArguments(
  kind: ImportKind,
  paths: string[],
  { controlPlanes = [], workers = [] }: ImportOptions,
): void {
  if (!IMPORT_KINDS.includes(kind)) {
    throw new UsageError(`${quoteValue(kind)} cannot be imported`, { fix: `Use one of ${IMPORT_KINDS.join(", ")}.` });
  }
  if (paths.length === 0) throw new UsageError("no input file was specified", { fix: `Name ${KIND_NAMES[kind]}.` });
  if (controlPlanes.length + workers.length > 0 && !["rke2", "capa", "kubeadm"].includes(kind)) {
    throw new UsageError(`${KIND_NAMES[kind]} lists its own hosts`, { fix: "Omit --control-plane and --worker." });
  }
}
