/** Gives Helm a chart repository's login in files, since every user can read a process's arguments. */

import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Login } from "../artifacts/access.ts";
import type { DownloadSettings } from "../artifacts/download.ts";
import { listTrustedCertificates } from "../artifacts/http.ts";
import { getRegistryCa } from "../artifacts/registry.ts";
import type { RepositoryChart } from "../blueprint/release.ts";
import { readSecret } from "../spec/secrets.ts";

const REPOSITORY_NAME = "source";

export interface ChartPull {
  /** The Helm commands that download the chart into the working directory. */
  commands: string[][];
  login?: Login;
}

/** Writes the CA and the login for `source` into Helm's `home`. Helm sends the login only to the repository's origin. */
export async function prepareChartPull(
  source: RepositoryChart,
  settings: DownloadSettings,
  home: string,
): Promise<ChartPull> {
  const { repo, chart, version } = source;
  const isOci = repo.startsWith("oci:");
  const { host } = new URL(repo);
  // Docker Hub serves charts under the name of its API host.
  const registry = /^(registry-1|index)\.docker\.io$/.test(host) ? "docker.io" : host;
  const ownLogin = source.login && { username: source.login.username, password: readSecret(source.login.password) };
  const login = ownLogin ?? (isOci ? settings.logins?.[registry] : undefined);
  const ca = getRegistryCa(settings, registry);
  const caFile = ca ? await writePrivateFile(join(home, "ca.pem"), listTrustedCertificates(ca).join("\n")) : undefined;
  const pull = ["pull", `--version=${version}`, ...(caFile ? [`--ca-file=${caFile}`] : [])];
  if (!login) return { commands: [[...pull, ...(isOci ? [`${repo}/${chart}`] : [chart, `--repo=${repo}`])]] };

  if (isOci) {
    const auth = Buffer.from(`${login.username}:${login.password}`).toString("base64");
    const auths = { [registry === "docker.io" ? "https://index.docker.io/v1/" : host]: { auth } };
    const path = await writePrivateFile(join(home, "registry.json"), JSON.stringify({ auths }));
    return { commands: [[...pull, `--registry-config=${path}`, `${repo}/${chart}`]], login };
  }
  const repositories = [{ name: REPOSITORY_NAME, url: repo, caFile, ...login }];
  const path = await writePrivateFile(join(home, "repositories.yaml"), JSON.stringify({ repositories }));
  const flag = `--repository-config=${path}`;
  return {
    commands: [
      ["repo", "update", flag],
      [...pull, flag, `${REPOSITORY_NAME}/${chart}`],
    ],
    login,
  };
}

async function writePrivateFile(path: string, content: string): Promise<string> {
  await writeFile(path, content, { mode: 0o600 });
  return path;
}
