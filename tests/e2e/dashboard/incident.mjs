// A bad version of a plugin kills jobs. The operator sees it, rolls back and retries, then looks around.

import assert from "node:assert/strict";
import { copyFile, rename } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import { base, browse, guests, site } from "./browser.mjs";

const MARKUP = `<img src=x onerror="alert(1)"><b>bold</b>`;

async function api(path, body) {
  const method = body === undefined ? "GET" : "POST";
  return (await fetch(`${base}/v1/${path}`, { method, body: typeof body === "string" ? body : JSON.stringify(body) })).json();
}

async function deploy(guest) {
  const serving = async () => (await api("plugins")).plugins.find(({ name }) => name === "shop")?.nodes[0]?.digest;
  const before = await serving();
  await copyFile(`${guests}/${guest}.wasm`, `${site}/shop.tmp`);
  await rename(`${site}/shop.tmp`, `${site}/plugins/shop.wasm`);
  while ([before, null].includes(await serving())) await setTimeout(50);
}

await browse(async (page) => {
  const see = (text) => page.getByRole("main").getByText(text).first().waitFor();
  const press = (name) => page.getByRole("button", { name }).first().click();
  const confirm = (name) => page.getByRole("dialog").getByRole("button", { name, exact: true }).click();
  const open = (address) => page.goto(`${base}/#/${address}`);

  // Both plugins have a task `count`, and the second plugin's takes only a string.
  await deploy("probe-wasip2");
  await deploy("effects");
  await api("jobs?wait=2m", [1, 2, 3].map((order) => ({ task: "shop.count", payload: order, id: `order-${order}` })));
  await open("");
  await see("1 thing needs attention");
  await see("3 shop.count jobs are dead");
  await see("the payload does not decode");
  await press("Roll back: plugin shop");
  await confirm("Roll back");
  await see("Plugin shop is pinned");
  await page.getByRole("button", { name: "Roll back: plugin shop" }).waitFor({ state: "detached" });
  await press("Retry all");
  await confirm("Retry 3 jobs");
  await see("All is well");
  for (const order of [1, 2, 3]) assert.equal((await api(`jobs/order-${order}?wait=2m`)).state, "succeeded");
  await page.waitForFunction(() => /,(?!100)/.test(document.querySelector("path.line.good")?.getAttribute("d") ?? ""));

  // A button works by keyboard, and keeps the focus when the page refreshes its data.
  await page.getByRole("button", { name: "Pause: queue default" }).focus();
  await page.waitForResponse(/history/);
  await page.waitForResponse(/status/);
  await page.keyboard.press("Enter");
  await see("Queue default is paused");
  await press("Resume: queue default");
  await see("All is well");

  // Markup in a job is shown as text, and a large number keeps its digits.
  await api("jobs?wait=2m", { task: "probe.fatal", payload: MARKUP, id: MARKUP, group: MARKUP, headers: { [MARKUP]: MARKUP } });
  await api("jobs", `{"task": "probe.echo", "payload": {"id": 9007199254740993}, "id": "behind", "group": ${JSON.stringify(MARKUP)}}`);
  await page.keyboard.press("/");
  await page.locator("input[name=text]:focus").fill("9007199254740993");
  await page.keyboard.press("Enter");
  await page.waitForURL(/contains/);
  await page.getByRole("link", { name: "behind" }).click();
  await see(`"id": 9007199254740993`);
  await page.setViewportSize({ width: 375, height: 700 });
  for (const address of ["", "failures", "jobs", `job?id=${encodeURIComponent(MARKUP)}`, "groups"]) {
    await open(address);
    await page.reload();
    await see(MARKUP);
    assert.equal(await page.locator("main img, main b:text('bold')").count(), 0, address);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${address} is wider than a phone`);
  }
  await press(`Delete: job ${MARKUP}`);
  await confirm("Delete");
  await see("No group is halted");

  // A job's page shows an error's stack, and each list shows only its first line.
  const frames = [`    at charge (${"src/billing/".repeat(12)}card.rs:7)`, "    at run (src/lib.rs:3)"].join("\n");
  await api("jobs?wait=2m", { task: "probe.fatal", payload: `the card was declined\n${frames}`, id: "stacked", group: "cards" });
  await api("jobs?wait=2m", { task: "probe.panic", payload: "the till is empty", max_attempts: 1 });
  await api("jobs", { task: "probe", id: "next-card", group: "cards" });
  for (const address of ["", "failures", "jobs", "groups"]) {
    await open(address);
    await page.reload();
    await see("the card was declined");
    if (address !== "groups") await see(/^panicked at .*: the till is empty$/);
    assert.doesNotMatch(await page.getByRole("main").textContent(), /at charge/, address);
  }
  await open("job?id=stacked");
  const card = (name) => page.getByRole("region", { name, exact: true });
  assert.equal(await card("Error").locator("pre").innerText(), frames);
  const folded = card("Failed attempts").locator("pre");
  await folded.waitFor({ state: "hidden" });
  await card("Failed attempts").getByText("2 more lines").click();
  // The page has been drawn again by the time that it asks for the job a second time.
  for (let refresh = 0; refresh < 2; refresh++) await page.waitForResponse(/jobs\/stacked/);
  assert.ok(await folded.isVisible(), "a refresh has folded the stack away");
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "a stack is wider than a phone");
  await fetch(`${base}/v1/jobs/stacked`, { method: "DELETE" });

  // It also shows what each attempt used.
  await api("jobs?wait=2m", { task: "probe.retry_after", payload: 1, id: "twice" });
  await open("job?id=twice");
  await page.reload();
  await card("Usage").waitFor();
  const column = (name) => card("Usage").locator(`td[data-label="${name}"]`).allTextContents();
  assert.deepEqual(await column("Attempt"), ["1", "2"]);
  assert.match(String(await column("CPU time")), /^[\d.]+ [µm]?s,[\d.]+ [µm]?s$/);
  assert.match(String(await column("Peak memory")), /^[1-9]\d* [KM]iB,[1-9]\d* [KM]iB$/);

  await api("jobs?wait=2m", [
    { task: "effects.stepwise", payload: 0, id: "steps" },
    { task: "effects.fan_out", payload: [{ task: ".count", count: 2, payload: "key" }], id: "parent" },
    { task: "probe.log", payload: 2, id: "chatty" },
  ]);
  await api("jobs", { task: "probe.progress", payload: { done: 7, total: 9, sleep_ms: 600_000 }, id: "slow" });
  for (const [address, ...texts] of [
    ["job?id=steps", "between the steps", /^second$/],
    ["job?id=parent", "2 follow-ups", "effects.summary"],
    ["job?id=chatty", "line 2"],
    ["job?id=none", "There is no such job"],
    ["schedules", "30 2 * * *"],
    ["plugins", "pinned"],
    ["queues", "/ 64"],
    ["job?id=slow", "7 / 9"],
  ]) {
    await open(address);
    for (const text of texts) await see(text);
  }
  await api("jobs", { task: "probe", exclusive: "cluster", id: "alone" });
  await open("nodes");
  await see("A barrier holds the cluster");
  await press("Cancel: job slow");
  assert.equal((await api("jobs/slow?wait=2m")).state, "cancelled");
});
