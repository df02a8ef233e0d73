// One task from the form to its landing, with every screen put to axe on the way.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import axe from "axe-core";
import { inspan, signIn } from "./browser.js";

const { browser, context, page, origin } = await signIn();
const faults = [];
context.on("request", (request) => request.url().startsWith(origin) || faults.push(`loaded ${request.url()}`));
page.on("pageerror", (error) => faults.push(String(error)));
page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));

const button = (name) => page.getByRole("button", { name });
const link = (name) => page.getByRole("link", { name }).first();
const shows = (text) => page.getByText(text).first().waitFor();

async function visit(name) {
  await Promise.all([page.waitForEvent("load"), link(name).click()]);
  await page.locator("#main").waitFor();
}

/** On a phone in the dark, and on a desk in the light. */
async function audit() {
  await page.locator("#main").waitFor();
  await page.evaluate(axe.source);
  for (const [width, colorScheme] of [[360, "dark"], [1280, "light"]]) {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate(() => globalThis.axe.run());
    for (const { id, nodes } of violations.filter(({ impact }) => ["serious", "critical"].includes(impact))) {
      faults.push(`${page.url()} at ${width}: ${id} in ${nodes[0].html}: ${nodes[0].failureSummary}`);
    }
    if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) faults.push(`${page.url()} is too wide`);
  }
}

async function add(prompt, how) {
  await page.goto(`${origin}/new`);
  await page.getByLabel("What should the agent do?").fill(prompt);
  await button(how).click();
}

try {
  await shows("No tasks yet");
  await audit();
  await page.keyboard.press("n");
  await page.getByLabel("What should the agent do?").fill("WRITE_C <script>alert(1)</script>");
  await page.getByLabel("Attachments").setInputFiles("../note.txt");
  execFileSync("git", ["init", "-q", `${process.env.HOME}/cloned-meanwhile`]);
  await page.getByLabel("cloned-meanwhile").waitFor();
  assert(await page.getByLabel("found").isChecked());
  await audit();
  await button("Add task").click();
  await page.waitForURL("**/tasks/1");
  await visit("Board");
  await shows("May the agent run");
  assert.match(await page.title(), /^\(1\) /);
  await audit();

  process.kill(inspan("daemon", "status").pid, "SIGKILL");
  await shows("inspan does not answer");
  inspan("daemon", "start");
  await page.getByText("inspan does not answer").waitFor({ state: "hidden" });
  await button(/^Allow/).click();
  await shows("Wrote <img src=x onerror=alert(1)> in c.");
  await audit();

  await visit("Review");
  await button("Comment on added line 2").click();
  await page.keyboard.type("SAY_THREE");
  await page.reload();
  await button("Send back with 1 comment").waitFor();
  await audit();
  const stale = await context.newPage();
  await stale.goto(page.url());
  await stale.locator("#diff").waitFor();
  await page.bringToFront();
  await button("Send back with 1 comment").click();
  await shows("- c:2: SAY_THREE");
  await button(/^Approve/).waitFor();
  await audit();

  await stale.bringToFront();
  await stale.getByText("The work has moved").waitFor();
  await stale.getByRole("button", { name: /^Approve/ }).click();
  await stale.getByText(/Task 1 is at \w+, not at/).waitFor();
  await stale.close();

  for (const [tab, text] of [["Checks", "grep one c"], ["Findings", "SAY_THREE"], ["Timeline", "answered: allow"], ["Changes", "three"]]) {
    await visit(tab);
    await page.locator(".panel").getByText(text).first().waitFor();
    await audit();
  }
  await button(/^Approve/).click();
  const [task] = inspan("wait", "1", "--until", "done");
  await shows(`Landed on main as ${task.repos[0].landed_commit.slice(0, 8)}`);
  assert.doesNotMatch(await page.title(), /^\(/);

  for (const draft of ["First draft", "Second draft"]) {
    await add(draft, "Save as a draft");
    await link(draft).waitFor();
  }
  await button("Move task 3 up").click();
  await page.locator("#task-3 + #task-2").waitFor();
  await audit();
  await visit("Edit task 2");
  await page.getByLabel("What should the agent do?").fill("Reworded");
  await button("Save").click();
  await page.getByRole("heading", { name: "Reworded" }).waitFor();
  await visit("Board");
  await page.getByRole("searchbox").fill("reword");
  await page.locator("#task-3").waitFor({ state: "detached" });

  await visit("Schedules");
  await visit("Add a task that repeats");
  await page.getByLabel("What should the agent do?").fill("Every year");
  await audit();
  await page.getByLabel("Rule").fill("0 0 31 2 *");
  await button("Add schedule").click();
  await shows("can never fire");
  await page.getByLabel("Rule").fill("@yearly");
  await button("Add schedule").click();
  await button("Pause").click();
  await button("Resume").waitFor();
  await audit();
  await visit("Usage");
  await page.getByRole("img", { name: /1 done/ }).waitFor();
  await audit();
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(faults, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
