// A form changes only what was edited, and adds what its button says, once.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { inBrowser, inspan } from "./browser.js";

const root = process.env.ROOT;

await inBrowser(async ({ page, origin, button }) => {
  const prompt = page.getByLabel("What should the agent do?");
  const reposOf = (id) => inspan("show", id).repos.map((repo) => repo.path);

  await page.goto(`${origin}/tasks/1/edit`);
  await prompt.fill("Reworded");
  await button("Save").click();
  await page.waitForURL("**/tasks/1");
  assert.equal(inspan("show", "1").check, "echo lint\nfalse");

  await page.goto(`${origin}/tasks/1/edit`);
  await page.getByLabel("A command that must pass").fill("echo lint\nfalse\ntrue");
  inspan("edit", "1", "--flow", "reviewed", "--repo", `${root}/other`);
  await page.getByRole("checkbox", { name: "other" }).waitFor();
  assert(await page.getByRole("checkbox", { name: "repo" }).isChecked());
  await button("Save").click();
  await page.waitForURL("**/tasks/1");
  const { check, flow } = inspan("show", "1");
  assert.deepEqual([check, flow, reposOf("1")], ["echo lint\nfalse\ntrue", "reviewed", [`${root}/other`]]);

  // The daemon dies between storing the task and saying so.
  await page.getByRole("link", { name: "New task" }).click();
  await prompt.fill("Only once");
  assert.equal(await page.locator(":checked[name=repo]").count(), 1);
  await page.getByLabel("Another repository's path").fill(`${root}/repo`);
  await page.getByLabel("Attachments").setInputFiles(`${root}/note.txt`);
  assert.equal(await page.getByLabel("Rule").count(), 0);
  writeFileSync(`${root}/faults/add-before-reply`, "");
  await button("Save as a draft").click();
  await page.getByText("The daemon does not answer").waitFor();
  inspan("daemon", "start");
  await button("Save as a draft").click();
  await page.locator("#group-drafts").waitFor();
  assert.equal(inspan("list").length, 2);
  assert.deepEqual(reposOf("2"), [`${root}/repo`]);
  await page.goBack();
  assert.equal(page.url(), `${origin}/tasks/1`);

  await page.goto(`${origin}/schedules`);
  await page.getByRole("link", { name: "Add a task that repeats" }).click();
  await prompt.fill("Every year");
  await button(/^Add/).click();
  await page.locator("[name=cron]:invalid:focus").fill("@yearly");
  await button(/^Add/).click();
  await page.waitForURL("**/schedules");
  assert.deepEqual([inspan("list").length, inspan("schedule", "list").length], [2, 1]);
});
