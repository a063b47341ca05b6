import type { Flow, Peer } from "../../firewall/flow.ts";
import { formatCount, formatList } from "../format.ts";
import { groupValues } from "../group.ts";
import { ALL_PAIRS_MAX_NODE_COUNT } from "../sample.ts";
import { type Finding, PROBES, type Report, type Result } from "../types.ts";
import { type Drawing, drawMatrix, drawTopology, sortFaultyFirst } from "./figures.ts";
import { type Markup, markup } from "./markup.ts";
import { buildCells, countResults } from "./matrix.ts";
import { STYLE } from "./style.ts";
import { formatSummary } from "./text.ts";

const MODES: Record<Report["mode"], string> = {
  preflight: "Preflight of unprovisioned hosts",
  cluster: "Network check from hosts and pods",
  kubeconfig: "Network check through the API, without SSH",
};

/** One page that needs no other file, and runs no script. */
export function reportAsHtml(report: Report): string {
  const { cluster, ok, findings, nodes } = report;
  const drawing: Drawing = {
    nodes,
    cells: buildCells(report),
    faultyNodes: new Set(findings.flatMap(({ nodes }) => nodes)),
  };
  const width = nodes.length <= 10 ? "half" : "";
  const sample =
    nodes.length > ALL_PAIRS_MAX_NODE_COUNT &&
    " The paths are a sample that covers every node; blank ones were not probed.";
  return markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${cluster}: ${ok ? "no findings" : formatCount(findings.length, "finding")}</title>
<style>${STYLE}</style>
</head>
<body>
<header>
<h1>${cluster}</h1>
<p class="verdict ${ok ? "passed" : "failed"}">${formatSummary(report)}</p>
<p class="soft">Hawser · ${MODES[report.mode]} · ${report.at.slice(0, 19).replace("T", " ")} UTC</p>
</header>
<main>
${findings.map(renderFinding)}
<section class="${width}"><h2>Topology</h2>
<p class="soft">Filled nodes are control planes. A dashed line fails in one direction or both.</p>
${drawTopology(drawing)}</section>
<section class="${width}"><h2>Matrix</h2>
<p class="soft">From each row to each column. Point at a cell for its failed probes.${sample}</p>
<div class="scroll">${drawMatrix(drawing)}</div></section>
${renderTable("Probes", "half", ["Probe", "Result"], buildProbeRows(report))}
${renderTable("Nodes", "half", ["Node", "Role", "Address", "Pod subnet"], buildNodeRows(drawing))}
${renderTable("Flows", "", ["Flow", "Port", "From", "To", "Needed for", "Result"], buildFlowRows(report))}
${renderTable(
  "Notes",
  "",
  ["Note"],
  report.notes.map((note) => [note]),
)}
${renderTable("Skipped", "", ["Probe", "Nodes", "Why"], buildSkipRows(report))}
</main>
</body>
</html>
`.text;
}

function renderFinding({ cause, message, evidence, probes, fix, nodes }: Finding): Markup {
  return markup`<article>
<h2><code class="cause">${cause}</code> ${message}</h2>
<p><b>Fix:</b> ${fix}</p>
<ul>${evidence.slice(0, 4).map((line) => markup`<li>${line}</li>`)}</ul>
<p class="soft">${probes > 0 && `Accounts for ${formatCount(probes, "failed probe")}. `}${nodes.length > 0 && `Nodes: ${formatList(nodes, 200)}.`}</p>
</article>`;
}

type Row = (string | Markup)[];

function renderTable(title: string, width: string, headings: string[], rows: Row[]): Markup | undefined {
  if (rows.length === 0) return undefined;
  return markup`<section class="${width}"><h2>${title}</h2><div class="scroll"><table id="${title.toLowerCase()}">
<thead><tr>${headings.map((heading) => markup`<th>${heading}</th>`)}</tr></thead>
<tbody>${rows.map((row) => markup`<tr>${row.map((cell) => markup`<td>${cell}</td>`)}</tr>\n`)}</tbody></table></div></section>`;
}

function renderCounts(results: Result[] = []): Markup {
  const counts = Object.entries(countResults(results)).filter(([, count]) => count > 0);
  if (counts.length === 0) return markup`<span class="soft">not probed</span>`;
  return markup`${counts.map(([state, count], index) => markup`${index > 0 && ", "}<span class="${state}">${count}&nbsp;${state}</span>`)}`;
}

function buildProbeRows({ results }: Report): Row[] {
  const kinds = groupValues(results, ({ kind }) => kind);
  return Object.entries(PROBES).flatMap(([kind, title]) =>
    kinds.has(kind) ? [[title, renderCounts(kinds.get(kind))]] : [],
  );
}

function buildNodeRows(drawing: Drawing): Row[] {
  return sortFaultyFirst(drawing).map(({ name, controlPlane, addresses, podCidrs }) => [
    markup`<span class="${drawing.faultyNodes.has(name) && "faulty"}">${name}</span>`,
    controlPlane ? "control plane" : "worker",
    addresses.join(" "),
    podCidrs.join(" "),
  ]);
}

function buildFlowRows({ flows, results }: Report): Row[] {
  const probed = groupValues(
    results.filter(({ kind }) => kind === "flow"),
    ({ flow = "" }) => flow,
  );
  const formatPeer = (peer: Peer): string => (typeof peer === "string" ? peer : Object.values(peer).join());
  const formatPorts = ({ protocol, fromPort, toPort }: Flow): string =>
    `${String(protocol).toUpperCase()} ${fromPort ?? ""}${toPort !== fromPort ? `–${toPort}` : ""}`;
  return flows.map((flow) => [
    flow.name,
    formatPorts(flow),
    flow.from.map(formatPeer).join(", "),
    flow.to,
    flow.why,
    renderCounts(probed.get(flow.name)),
  ]);
}

function buildSkipRows({ skipped }: Report): Row[] {
  return skipped.map(({ probe, nodes, reason }) => [probe, formatList(nodes, 12), reason]);
}
