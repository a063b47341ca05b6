import { execa } from "execa";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, expect, it } from "vitest";
import { type Report, reportAsHtml, reportAsJunit } from "../../src/diagnostics/index.ts";
import { buildReport } from "../../src/diagnostics/report/report.ts";
import { buildEvidence, closedTunnel } from "../../src/diagnostics/testing.ts";

let browser: Browser;
beforeAll(async () => {
  const executablePath = (await execa("sh", ["-c", "command -v chromium"])).stdout;
  browser = await chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"],
  });
});
afterAll(() => browser.close());

const createReport = (nodeCount: number) =>
  buildReport(buildEvidence(nodeCount, closedTunnel("w-2")), { cluster: "test", mode: "cluster" }, Date.now());

async function openReport(report: Report, width = 1280) {
  const page = await browser.newPage({ viewport: { width, height: 900 }, offline: true });
  const requests: string[] = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.setContent(reportAsHtml(report));
  return { page, requests };
}

it.each([
  [6, 1280, 10],
  [6, 400, 10],
  [200, 1280, 15],
])("is legible with %i nodes at %i pixels, and needs no other file", async (nodeCount, width, failedCount) => {
  const { page, requests } = await openReport(createReport(nodeCount), width);
  expect(await page.locator("h2").allTextContents()).toEqual([
    expect.stringMatching(/^port-blocked w-2: UDP 8472/),
    ...["Topology", "Matrix", "Probes", "Nodes", "Flows", "Skipped"],
  ]);
  expect(await page.locator("#matrix .cell.failed").count()).toBe(failedCount);
  expect(await page.locator("#topology .node").count()).toBe(nodeCount);

  const labels = await page
    .locator("#matrix text.row")
    .evaluateAll((all) => all.map((one) => one.getBoundingClientRect().toJSON()));
  const matrix = await page.locator("#matrix").boundingBox();
  expect(labels).toHaveLength(nodeCount);
  expect(labels.filter(({ height, left }) => height < 10 || left < (matrix?.x ?? 0))).toEqual([]);
  expect(labels.filter(({ top }, index) => index > 0 && top < labels[index - 1].bottom - 1)).toEqual([]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(width);
  expect(requests).toEqual([]);
});

it("keeps names and messages as text, in the page and in JUnit", async () => {
  const name = `</title><img src=x onerror="alert(1)">&amp;'`;
  const hostile: Report = JSON.parse(
    JSON.stringify(createReport(6)).replace(/w-2|\btest\b/g, JSON.stringify(name).slice(1, -1)),
  );
  const { page } = await openReport(hostile);
  expect(await page.locator("img").count()).toBe(0);
  expect(await page.locator("h1").textContent()).toBe(name);
  expect(await page.locator("#nodes td").first().textContent()).toBe(name);

  const findings = hostile.findings.map((finding) => ({ ...finding, evidence: ["\0\x1b\ud800]]>"] }));
  const parsed = await page.evaluate(
    (xml) => {
      const document = new DOMParser().parseFromString(xml, "text/xml");
      return [
        document.querySelector("parsererror")?.textContent,
        document.querySelector("failure")?.getAttribute("message"),
      ];
    },
    reportAsJunit({ ...hostile, findings }),
  );
  expect(parsed).toEqual([undefined, hostile.findings[0]?.message]);
});
