// Drives the page at the given address in Chromium. The working folder has `sample` and `hostile.html`.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const link = process.argv[2];
const run = (program, ...words) => execFileSync(program, words, { encoding: "utf8" }).trim();
const csv = (words) => run("sledger", "-i", "sample/cluster", "--format", "csv", ...words.split(" ")).split("\n").slice(1);

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? run("which", "chromium"),
  args: ["--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
const page = await browser.newPage();
const faults = [];
page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
page.on("pageerror", (error) => faults.push(error.message));
page.on("dialog", (dialog) => faults.push(dialog.message()) && dialog.dismiss());
page.on("request", (request) => {
  const url = new URL(request.url());
  if (url.protocol !== "file:" && url.origin !== new URL(link).origin) faults.push(`request for ${url}`);
});
const shown = () =>
  page.$$eval("tbody tr", (rows) => rows.map((row) => [...row.cells].map((cell) => cell.dataset.value ?? cell.textContent).join()));
const follow = (locator) => Promise.all([page.waitForEvent("load"), locator.click()]);

try {
  await page.goto(link);
  await page.fill("[name=start]", "2026-03-01");
  await page.fill("[name=end]", "2026-04-01");
  await follow(page.locator("form button"));
  assert.deepEqual(await shown(), csv("--period 2026-03 --by account"));
  const heights = await page.$$eval(".plot rect", (boxes) => boxes.map((box) => box.getBoundingClientRect().height));
  assert.ok(heights.filter((height) => height > 1).length > 100, "the charts are drawn");
  assert.equal(await page.locator(".plot polyline").count(), 2, "each chart has a capacity line");

  const legends = await page.$$eval(".legend", (all) => all.map((legend) => [...legend.children].map((entry) => entry.outerHTML).sort()));
  assert.deepEqual([legends.length, legends[0]], [2, legends[1]], "an account has one colour in both charts");

  await page.locator("th", { hasText: "Account" }).click();
  assert.deepEqual(await shown(), csv("--period 2026-03 --by account --sort account"));

  await follow(page.locator("tbody a", { hasText: "vision" }));
  assert.deepEqual(await shown(), csv("--period 2026-03 --by user -A vision"));
  const download = await page.request.get(await page.locator("a", { hasText: "CSV" }).evaluate((anchor) => anchor.href));
  assert.deepEqual((await download.text()).trim().split("\n").slice(1), await shown());

  await follow(page.locator("tbody a", { hasText: "u0005" }));
  const jobs = await shown();
  assert.deepEqual(jobs, csv("--period 2026-03 --by job -A vision -u u0005"));
  await follow(page.locator("tbody a").first());
  assert.match(await page.textContent("h1"), new RegExp(`^Job ${jobs[0].split(",")[0]}:`));

  for (const [view, part] of [["Utilization", ".heat rect"], ["Billing", ".plot rect"], ["Invoices", "tfoot td"], ["Budgets", ".bars i"]]) {
    await follow(page.locator("nav a", { hasText: view }));
    assert.ok((await page.locator(part).count()) > 0, view);
  }
  await page.setViewportSize({ width: 375, height: 800 });
  await page.goto(link);
  assert.ok(await page.$eval("html", (root) => root.scrollWidth <= root.clientWidth), "a phone does not scroll sideways");

  await page.goto(pathToFileURL("hostile.html").href);
  assert.ok((await shown()).some((row) => row.startsWith("</script><script>alert(1)</script>,")));
  assert.deepEqual(faults, []);
} finally {
  await browser.close();
}
