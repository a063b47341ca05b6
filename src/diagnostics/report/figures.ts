/** The two drawings of the page. Each grows with the paths probed, not with the square of the nodes. */
import { getPathKey } from "../diagnosis/fold.ts";
import { formatCount, formatResultLine } from "../format.ts";
import type { Report } from "../types.ts";
import { type Markup, markup } from "./markup.ts";
import { type Cell, countResults } from "./matrix.ts";

const MAX_LABEL_LENGTH = 28;
const MARKS = { passed: "✓", failed: "✕", skipped: "–" };

export interface Drawing {
  nodes: Report["nodes"];
  cells: Map<string, Cell>;
  /** The nodes named in a finding. */
  faultyNodes: ReadonlySet<string>;
}

export function sortFaultyFirst({ nodes, faultyNodes }: Drawing): Drawing["nodes"] {
  return nodes.toSorted((a, b) => Number(faultyNodes.has(b.name)) - Number(faultyNodes.has(a.name)));
}

/** Long names tend to differ in their suffix. The full name is in the tooltip and in the node table. */
function renderLabel(name: string): Markup {
  const shown = name.length > MAX_LABEL_LENGTH ? `${name.slice(0, 17)}…${name.slice(-10)}` : name;
  return markup`${shown}<title>${name}</title>`;
}

function getLabelWidth({ nodes }: Drawing, fontSize: number): number {
  const longest = nodes.reduce(
    (maxLength, { name }) => Math.max(maxLength, Math.min(name.length, MAX_LABEL_LENGTH)),
    0,
  );
  return Math.ceil(longest * fontSize * 0.66) + 12;
}

function renderTooltip({ from, to, results }: Cell): Markup {
  const failed = results.filter(({ status }) => status === "failed").map(formatResultLine);
  return markup`<title>${[`${from} → ${to}: ${formatCount(countResults(results).passed, "probe")} passed`, ...failed].join("\n")}</title>`;
}

export function drawMatrix(drawing: Drawing): Markup {
  const { cells, faultyNodes } = drawing;
  // A large matrix scrolls, so faulty nodes come first.
  const nodes = drawing.nodes.length > 40 ? sortFaultyFirst(drawing) : drawing.nodes;
  const size = nodes.length <= 12 ? 44 : nodes.length <= 40 ? 22 : 12;
  const fontSize = size > 12 ? 13 : 10;
  const margin = getLabelWidth(drawing, fontSize);
  const side = nodes.length * size;
  const offsets = new Map(nodes.map(({ name }, index) => [name, margin + index * size]));
  const labels = nodes.map(({ name }) => {
    const middle = (offsets.get(name) ?? 0) + size / 2;
    const style = faultyNodes.has(name) ? "faulty" : "";
    return markup`<text class="row ${style}" x="${margin - 8}" y="${middle}">${renderLabel(name)}</text>
<text class="${style}" transform="translate(${middle} ${margin - 8}) rotate(-90)">${renderLabel(name)}</text>`;
  });
  const bands = [...faultyNodes].map((name) => {
    const start = offsets.get(name);
    return (
      start !== undefined &&
      markup`<path class="band" d="M${margin} ${start}h${side}v${size}H${margin}zM${start} ${margin}h${size}v${side}H${start}z"/>`
    );
  });
  const boxes = [...cells.values()].map((cell) => {
    const [x = 0, y = 0] = [offsets.get(cell.to), offsets.get(cell.from)];
    const mark =
      (size > 12 || cell.state === "failed") &&
      markup`<text x="${x + size / 2}" y="${y + size / 2}">${MARKS[cell.state]}</text>`;
    return markup`<g class="cell ${cell.state}">${renderTooltip(cell)}<rect x="${x + 1}" y="${y + 1}" width="${size - 2}" height="${size - 2}" rx="${size / 11}"/>${mark}</g>`;
  });
  return markup`<svg id="matrix" role="img" aria-label="Paths between nodes" width="${margin + side}" height="${margin + side}" font-size="${fontSize}">
<rect class="ground" x="${margin}" y="${margin}" width="${side}" height="${side}"/>${bands}${labels}${boxes}</svg>`;
}

/** Nodes on a ring, with a line for each pair that was probed. Above 40 nodes, only faulty ones are labelled. */
export function drawTopology(drawing: Drawing): Markup {
  const { nodes, cells, faultyNodes } = drawing;
  const isDense = nodes.length > 40;
  const radius = nodes.length <= 12 ? 125 : 230;
  const dotRadius = nodes.length <= 12 ? 10 : isDense ? 3 : 6;
  const outerRadius = radius + dotRadius + getLabelWidth(drawing, 13);
  const angles = new Map(nodes.map(({ name }, index) => [name, (2 * Math.PI * index) / nodes.length - Math.PI / 2]));
  const getPoint = (name: string, distance = radius): string[] =>
    [Math.cos, Math.sin].map((axis) => (distance * axis(angles.get(name) ?? 0)).toFixed(1));

  const lines = [...cells.values()]
    .filter(({ from, to, state }) => {
      const reverse = cells.get(getPathKey({ from: to, to: from }));
      // One line for each pair: the failed direction, if there is just one.
      const hasSameState = reverse && (reverse.state === "failed") === (state === "failed");
      return from !== to && (hasSameState ? from < to : reverse?.state !== "failed");
    })
    .sort((a, b) => Number(a.state === "failed") - Number(b.state === "failed"))
    .map(
      ({ from, to, state }) =>
        markup`<path class="line ${state}" d="M${getPoint(from).join(" ")}L${getPoint(to).join(" ")}"/>`,
    );
  const dots = nodes.map(({ name, controlPlane }) => {
    const [x, y] = getPoint(name);
    const style = faultyNodes.has(name) ? "faulty" : "";
    const degrees = ((angles.get(name) ?? 0) * 180) / Math.PI;
    const isLeft = degrees > 90.1;
    const rotation = nodes.length <= 12 ? 0 : (degrees - (isLeft ? 180 : 0)).toFixed(1);
    const side = nodes.length <= 12 && Math.abs(Number(x)) < 1 ? "centred" : isLeft ? "row" : "";
    const isNamed = !isDense || (faultyNodes.has(name) && faultyNodes.size <= 40);
    const label = markup`<text class="${side} ${style}" transform="translate(${getPoint(name, radius + dotRadius + 10).join(" ")}) rotate(${rotation})">${renderLabel(name)}</text>`;
    return markup`<circle class="node ${controlPlane && "control"} ${style}" cx="${x}" cy="${y}" r="${style && isDense ? 6 : dotRadius}"><title>${name}</title></circle>${isNamed && label}`;
  });
  const height = nodes.length <= 12 ? radius + 40 : outerRadius;
  return markup`<svg id="topology" class="${isDense && "crowded"}" role="img" aria-label="Topology" width="${2 * outerRadius}" viewBox="${-outerRadius} ${-height} ${2 * outerRadius} ${2 * height}" font-size="13">${lines}${dots}</svg>`;
}
