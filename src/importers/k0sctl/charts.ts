import type { Draft } from "../draft.ts";
import type { Setting } from "../setting.ts";

/** `extensions.helm` as add-ons. */
export function convertCharts(draft: Draft, helm: Setting): void {
  const repositories = helm.get("repositories").items();
  const urls = new Map(repositories.map((item) => [item.get("name").text(), item.get("url").text()]));
  const charts = helm.get("charts").items();
  for (const chart of charts.toSorted((a, b) => (a.get("order").number() ?? 0) - (b.get("order").number() ?? 0))) {
    const [name, version] = [chart.get("name").text(), chart.get("version").text()];
    const [, repository = "", chartName] = /^(.+)\/([^/]+)$/.exec(chart.get("chartname").text() ?? "") ?? [];
    const repo = repository.startsWith("oci://") ? repository : urls.get(repository);
    if (!name || !repo || !version || !/^v?\d+\.\d+\.\d+/.test(version)) {
      chart.skip("an add-on needs a name, a repository URL and an exact version; list the chart under addons", "high");
      continue;
    }
    // Any value may be a password, so `up` stops until the file exists rather than installing the chart's defaults.
    const values = chart.get("values");
    const valuesFile = `${name}-values.yaml`;
    values.skip(`values may contain secrets; save them as ${valuesFile}, which the add-on names`, "high");
    for (const key of ["order", "timeout", "forceUpgrade"]) chart.get(key).accept();
    const source = { repo, chart: chartName, version, valuesFiles: values.isSet ? [valuesFile] : undefined };
    draft.append("addons", { name, namespace: chart.get("namespace").text(), ...source });
  }
}
