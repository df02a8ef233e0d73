// Nothing typed is lost, and what an ask's remedy names can be done on the page.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { inBrowser, inspan, until } from "./browser.js";

await inBrowser(async ({ context, page, origin, button }) => {
  const go = async (path) => {
    await page.goto(origin + path);
    await page.locator("#main").waitFor();
  };
  const holds = (label, text) => until(`${label} to hold ${text}`, async () => (await page.getByLabel(label).inputValue()) === text);

  await go("/new");
  await page.getByLabel("What should the agent do?").fill("Half a thought");
  await page.getByLabel("Attachments").setInputFiles({ name: "a.txt", mimeType: "text/plain", buffer: Buffer.from("a") });
  await go("/tasks/1");
  await page.getByLabel("A message for the agent").fill("Unsent");
  await go("/tasks/1/review");
  await page.getByLabel("A note to send back").fill("My note");
  await page.getByText("Commit message:").click();
  await page.getByLabel("Commit message").fill("My message");
  await page.getByLabel("Seen").first().check();
  await button("Comment on added line 2").click();
  await page.keyboard.type("These");
  await button("Comment on added line 4").click({ modifiers: ["Shift"] });
  await button("Comment on lines").click();
  await page.keyboard.type("Rename it");

  // An observer's link leaves the owner's tab as it is.
  const observer = await context.newPage();
  await observer.goto(inspan("web", "--observe").url);
  await observer.getByText("Read-only").waitFor();
  await observer.close();

  await go("/new");
  await holds("What should the agent do?", "Half a thought");
  await page.getByText("Attach these files again: a.txt.").waitFor();
  await go("/tasks/1");
  await holds("A message for the agent", "Unsent");
  await holds("What should change?", "My note");
  await go("/tasks/1/review");
  assert(await page.getByLabel("Seen").first().isChecked());
  await button("Send back with 2 comments").click();
  await page.waitForURL("**/tasks/1");
  await until("the second round", () => inspan("show", "1").turns.length === 2 && inspan("show", "1").asks.length === 1);

  // An edit by hand leaves nothing to approve, and the page says what to do.
  const { worktree } = inspan("show", "1").repos[0];
  writeFileSync(`${worktree}/by-hand`, "");
  await go("/tasks/1/review");
  await page.locator("#diff").getByRole("button", { name: "Check again" }).click();
  await page.locator("#approve").waitFor();
  await holds("Commit message", "My message");
  await button(/^Approve/).click();
  await page.waitForURL(`${origin}/`);
  inspan("wait", "1", "--until", "done");

  await go("/tasks/1");
  await page.getByLabel("Reply, to start a new task").fill("touch followed");
  await button("Follow up").click();
  await page.waitForURL("**/tasks/4");

  await go("/");
  await page.getByRole("searchbox").fill("colours");
  await until("one ask", async () => (await page.locator(".ask").count()) === 1);
  await button("Choose several").click();
  for (const colour of ["red", "blue"]) await page.getByLabel(colour, { exact: true }).check();
  await button("Answer").click();
  await until("the turn after the answer", () => inspan("show", "2").runs[1]?.ended_at);

  await go("/tasks/3/checks");
  await page.getByText("exited with status 1 after").waitFor();
  await until("the failure to be shown", () => page.evaluate(() => {
    const [log, failure] = [".log", ".failure"].map((selector) => document.querySelector(selector)?.getBoundingClientRect());
    return failure && failure.top >= log.top && failure.top < log.top + 100;
  }));
  await page.getByRole("link", { name: "Edit the task" }).click();
  await page.locator("[name=budget]").fill("2.50");
  await page.getByLabel("Time limit").fill("1.5");
  await page.locator("[name=agent]").selectOption("priced");
  await page.getByRole("textbox", { name: "Base" }).fill("absent");
  await button("Save").click();
  assert.doesNotMatch(await page.getByRole("alert").innerText(), /--/);
  await page.getByRole("textbox", { name: "Base" }).fill("main");
  await button("Save").click();
  await page.waitForURL("**/tasks/3");
  assert.deepEqual([inspan("show", "3").budget_usd, inspan("show", "3").time_limit_seconds], [2.5, 90]);
});
