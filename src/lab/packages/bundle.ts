import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { writeBundle } from "../../artifacts/bundle.ts";
import { withCache } from "../cache.ts";
import { awaitAllSettled, type Report, removeTree, requireExecutables } from "../system.ts";
import { buildImage } from "./image.ts";
import { listImageRecipes } from "./images.ts";
import { BUSYBOX_IMAGE, getImageVersion, LAB_IMAGES, TRAEFIK_IMAGE } from "./references.ts";
import { buildReleaseFiles } from "./releases.ts";
import { extractDebianPackages, extractKubeProxyBase, installCondaPackages } from "./sources.ts";

/** Raise this when the code in this directory changes what goes into a bundle, so that cached ones are not used. */
const REVISION = 4;

/** The path of a bundle built from Debian and conda-forge, for machines that cannot reach the real releases. */
export async function packagesBundle(kubernetes: string, report: Report = () => {}): Promise<string> {
  const specs = [
    ...["kubernetes-server", "kubernetes-client"].map((name) => `${name}==${kubernetes}`),
    `coredns==${getImageVersion(LAB_IMAGES.coredns)}`,
    `traefik==${getImageVersion(TRAEFIK_IMAGE)}`,
    "nodejs=24",
    "kubernetes-helm=4",
  ];
  const directory = await withCache(
    `packages-${kubernetes}`,
    [REVISION, specs, LAB_IMAGES, BUSYBOX_IMAGE],
    async (partial) => {
      await requireExecutables(["micromamba", "strip", "setcap"]);
      report(`Building a Kubernetes ${kubernetes} bundle from packages (only the first time)`);
      const scratch = join(partial, "scratch");
      await mkdir(scratch);
      const [debian, conda, kubeProxyBase] = await awaitAllSettled([
        extractDebianPackages(),
        installCondaPackages(join(scratch, "conda"), specs),
        extractKubeProxyBase(),
      ]);
      const [files, images] = await awaitAllSettled([
        buildReleaseFiles(debian, conda, scratch),
        awaitAllSettled(
          listImageRecipes(debian, conda, kubeProxyBase).map((recipe) => buildImage(recipe, debian, scratch)),
        ),
      ]);
      await writeBundle(join(partial, "bundle.tar"), { files, images });
      await removeTree(scratch);
    },
  );
  return join(directory, "bundle.tar");
}
