import { Markup } from "./markup.ts";

export const STYLE = new Markup(`
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1b2330; --soft: #5a6576; --rule: #dfe3e9;
  --good: #16713f; --good-ground: #bfe6cd; --bad: #c0262d; --bad-ground: #fdeceb; --skip: #7a5b00; --skip-ground: #f5e3a8; }
@media (prefers-color-scheme: dark) {
  :root { --page: #11151b; --card: #1a2029; --ink: #e4e8ee; --soft: #9aa6b6; --rule: #2e3743;
    --good: #6fd79a; --good-ground: #1d5134; --bad: #ff8585; --bad-ground: #3d1f23; --skip: #ecc960; --skip-ground: #54440f; }
}
* { box-sizing: border-box; }
body { margin: 0 auto; padding: 28px; max-width: 1200px; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 26px; }
h2 { margin: 0 0 8px; font-size: 16px; }
p { margin: 4px 0; }
main { display: flex; flex-wrap: wrap; gap: 16px; margin-top: 18px; }
section, article { flex: 1 1 100%; min-width: 0; padding: 16px 20px; background: var(--card);
  border: 1px solid var(--rule); border-radius: 8px; }
.half { flex-basis: 45%; min-width: min(100%, 400px); }
article { border-left: 5px solid var(--bad); }
article ul { margin: 8px 0; padding: 0; list-style: none; color: var(--soft); font: 12.5px/1.6 ui-monospace, monospace; }
.cause { padding: 2px 8px; border-radius: 4px; background: var(--bad-ground); color: var(--bad); font-size: 14px; }
.verdict { font-size: 17px; font-weight: 600; }
.soft, th { color: var(--soft); font-size: 13px; }
.passed { color: var(--good); }
.failed, .faulty { color: var(--bad); font-weight: 700; }
.skipped { color: var(--skip); }
.scroll { overflow: auto; max-height: 860px; }
table { width: 100%; border-collapse: collapse; font-size: 14px; overflow-wrap: normal; }
th, td { padding: 4px 14px 4px 0; text-align: left; vertical-align: top; border-bottom: 1px solid var(--rule); }
th { position: sticky; top: 0; background: var(--card); }
svg { display: block; margin: 8px auto 0; }
svg text { fill: currentColor; dominant-baseline: central; }
svg .row { text-anchor: end; }
svg .centred, .cell text { text-anchor: middle; }
.ground { fill: var(--page); }
.band { fill: var(--bad-ground); }
.cell.passed rect { fill: var(--good-ground); }
.cell.skipped rect { fill: var(--skip-ground); }
.cell.failed rect { fill: var(--bad); }
.cell.failed text { fill: var(--card); }
#topology { max-width: 100%; }
.line { stroke: currentColor; stroke-width: 1.5; opacity: .45; }
.crowded .line { stroke-width: .5; opacity: .25; }
svg .line.failed { stroke-width: 2; stroke-dasharray: 6 4; opacity: 1; }
.node { fill: var(--card); stroke: currentColor; stroke-width: 2; }
.crowded .node { stroke-width: 1; }
.node.control { fill: currentColor; }
`);
