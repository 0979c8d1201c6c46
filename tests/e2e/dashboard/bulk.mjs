// More jobs come to match while a bulk action waits to be confirmed, and a retry meets unique keys that are held.

import assert from "node:assert/strict";
import { base, browse } from "./browser.mjs";

async function post(path, body) {
  return (await fetch(`${base}/v1/${path}`, { method: "POST", body: JSON.stringify(body) })).json();
}

// No node serves these queues, so their jobs stay as they are.
async function add(queue, state, count) {
  const receipts = await post("jobs", Array.from({ length: count }, () => ({ task: "shop.count", queue })));
  if (state === "cancelled") await post(`bulk/cancel?queue=${queue}`);
  return receipts.map(({ id }) => id).toSorted();
}

await browse(async (page) => {
  for (const [action, state, done] of [["Delete", "cancelled", "deleted"], ["Retry", "cancelled", "retried"], ["Cancel", "ready", "cancelled"]]) {
    const filter = `state=${state}&queue=${done}`;
    await add(done, state, 3);
    await page.goto(`${base}/#/jobs?${filter}`);
    await page.getByRole("button", { name: new RegExp(`^${action} all: .*queue ${done}`) }).click();
    const confirm = page.getByRole("dialog").getByRole("button", { name: `${action} 3 jobs`, exact: true });
    await confirm.waitFor();
    const later = await add(done, state, 200);
    await confirm.click();
    await page.getByText(`3 jobs ${done}`, { exact: true }).waitFor();
    const { jobs } = await (await fetch(`${base}/v1/jobs?${filter}&limit=1000`)).json();
    assert.deepEqual(jobs.map(({ id }) => id).toSorted(), later);
  }

  const keyed = (keys) => post("jobs", keys.map((unique) => ({ task: "shop.count", queue: "held", unique })));
  await keyed(["a", "b", "c"]);
  await post("bulk/cancel?queue=held");
  await keyed(["a", "b"]);
  await page.goto(`${base}/#/jobs?state=cancelled&queue=held`);
  await page.getByRole("button", { name: /^Retry all: .*queue held/ }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Retry 3 jobs", exact: true }).click();
  await page.getByText("1 job retried", { exact: true }).waitFor();
  await page.getByText("2 jobs not retried, because other jobs hold their unique keys", { exact: true }).waitFor();
});
