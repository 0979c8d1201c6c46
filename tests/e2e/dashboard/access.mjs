// Signs in, meets the empty pages, and stops the node.

import assert from "node:assert/strict";
import { base, browse } from "./browser.mjs";

await browse(async (page) => {
  await page.goto(base);
  for (const [token, answer] of [["wrong", "That token is wrong."], ["hunter2", "All is well"]]) {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
    await page.getByText(answer).waitFor();
  }
  for (const [name, advice] of [
    ["Failures", "No job is dead"],
    ["Jobs", "There are no jobs yet"],
    ["Groups", "No group has jobs waiting"],
    ["Plugins", "No plugin is loaded"],
    ["Schedules", "There are no schedules"],
  ]) {
    await page.getByRole("navigation", { name: "Pages" }).getByRole("link", { name }).click();
    await page.getByText(advice).waitFor();
  }

  const ground = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await ground();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await ground(), light);
  await page.getByRole("button", { name: "Theme" }).click({ clickCount: 2 });
  assert.equal(await ground(), light);

  await page.getByRole("link", { name: "Nodes" }).click();
  await page.getByRole("button", { name: "Stop: node a" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Stop" }).click();
  await page.getByText("The node does not answer.").waitFor();
});
