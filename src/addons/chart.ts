import { MANAGED_LABEL } from "../blueprint/objects.ts";
import { INPUTS_LABEL, REVISION_LABEL, type Release } from "../blueprint/release.ts";
import { buildChartObjects } from "../blueprint/release-objects.ts";
import type { ApiRelay } from "../kube/relay.ts";
import type { Spec } from "../spec/index.ts";
import { toYaml } from "../util/formats.ts";
import type { KubeObject } from "../util/kube-object.ts";
import type { ApiAccess } from "./api-proxy.ts";
import { parseChartOutput, renderTwice, requireObjects } from "./expansion.ts";
import type { Helm } from "./helm.ts";
import type { Revision } from "./helm-storage.ts";
import { listSecretValues } from "./redact.ts";

/** The cluster that `lookup` and `.Capabilities` see, and the operation that `.Release` describes. */
export interface RenderTarget {
  relay: ApiRelay;
  isUpgrade: boolean;
  /** Newest first. */
  revisions: Revision[];
}

export interface DeployOptions {
  api: ApiAccess;
  isUpgrade: boolean;
  runsHooks: boolean;
  /** The number that Helm will give the new revision. */
  revision: number;
  /** Omitted for a revision that does not yet hold the chart's objects. */
  inputDigest?: string;
  timeoutSeconds: number;
}

interface ChartSource {
  release: Release;
  path: string;
  /** Of everything in the cluster file and on this machine that the objects depend on. */
  inputDigest: string;
  /** The chart's `crds/` directory, which Hawser applies itself because Helm never upgrades it. */
  definitions: KubeObject[];
}

/** An add-on's chart with its values and patches. Its objects include its hooks. */
export class Chart {
  readonly source: ChartSource;
  private readonly helm: Helm;
  private readonly spec: Spec;

  constructor(helm: Helm, spec: Spec, source: ChartSource) {
    this.helm = helm;
    this.spec = spec;
    this.source = source;
  }

  /** Changes nothing. Without `target`, the chart is rendered for a first install and sees no cluster. */
  async render(target?: RenderTarget): Promise<KubeObject[]> {
    const { path, release, definitions } = this.source;
    let objects: KubeObject[] | undefined;
    // Helm would reject an object whose CRD is not installed yet, so it gets none back.
    const postRender = async (manifests: string): Promise<string> => {
      objects = this.parseObjects(manifests);
      return "";
    };
    await this.helm
      .runOnChart(getDryRunArgs(this.spec, target), path, release, {
        api: target && { relay: target.relay },
        postRender,
      })
      // After rendering, Helm fails on a stored object whose kind was removed, which `up` repairs.
      .catch((error) => objects ?? Promise.reject(error));
    requireObjects([...(objects ?? []), ...definitions]);
    return objects ?? [];
  }

  renderTwice(target?: RenderTarget): Promise<[KubeObject[], KubeObject[]]> {
    return renderTwice(() => this.render(target));
  }

  /** Installs or upgrades the release with the objects that `getObjects` returns for Helm's own render. */
  async deploy(options: DeployOptions, getObjects: (rendered: KubeObject[]) => Promise<KubeObject[]>): Promise<void> {
    const { api, isUpgrade, runsHooks, revision, inputDigest = "none", timeoutSeconds } = options;
    const args = [
      // `--replace` repeats an install that failed, with its install hooks.
      ...(isUpgrade ? ["upgrade", "--reset-values"] : ["install", "--replace"]),
      `--labels=${MANAGED_LABEL}=true,${REVISION_LABEL}=${revision},${INPUTS_LABEL}=${inputDigest}`,
      `--timeout=${timeoutSeconds}s`,
      `--no-hooks=${!runsHooks}`,
      // The caller checks ownership, and the API server validates fields.
      ...["--take-ownership", "--disable-openapi-validation", "--skip-crds", "--server-side=true", "--force-conflicts"],
    ];
    const secretValues: string[] = [];
    await this.helm.runOnChart(args, this.source.path, this.source.release, {
      api,
      secretValues,
      postRender: async (manifests) => {
        const objects = await getObjects(this.parseObjects(manifests));
        secretValues.push(...listSecretValues(objects));
        return toYaml(...objects);
      },
    });
  }

  private parseObjects(manifests: string): KubeObject[] {
    const { release, definitions } = this.source;
    return buildChartObjects(this.spec, release, definitions, parseChartOutput(manifests));
  }
}

/** `helm template` always renders revision 1, but `helm upgrade` needs a release with no operation in progress. */
export function getDryRunArgs({ kubernetes }: Spec, target?: RenderTarget): string[] {
  if (!target) return ["template", `--kube-version=${kubernetes.version}`];
  const { isUpgrade, revisions } = target;
  const args = ["--dry-run=server", "--disable-openapi-validation", "--take-ownership"];
  const isUpgradable =
    revisions.some(({ status }) => status === "deployed") && !revisions[0]?.status.startsWith("pending");
  return isUpgrade && isUpgradable
    ? ["upgrade", "--reset-values", ...args]
    : ["template", `--is-upgrade=${isUpgrade}`, ...args];
}
