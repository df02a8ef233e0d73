// Approve waits for the diff, and comments go with Send back wherever that is pressed.

import assert from "node:assert/strict";
import { inBrowser, inspan, until } from "./browser.js";

/** Waits for the approval that follows the agent's nth turn. */
const approval = (turn) => until(`approval ${turn}`, () => inspan("inbox")[0]?.id === `a${turn}`);

await inBrowser(async ({ page, origin, button }) => {
  const comment = async (file, line, text) => {
    await button(`Comment on ${line}`).and(page.locator(`[data-file="${file}"]`)).click();
    await page.keyboard.type(text);
  };

  let failures = 0;
  await page.route("**/parts/1/diff*", (route) => (failures++ % 2 ? route.abort() : route.fulfill({ status: 502 })));
  await page.goto(`${origin}/tasks/1/review`);
  await page.getByRole("link", { name: /^turn/ }).click();
  await page.locator(".chunk[data-fault]:empty").first().waitFor();
  assert(await page.locator("#approve").evaluate((approve) => approve.disabled));
  await page.unrouteAll();
  await page.getByRole("heading", { name: /^turn/ }).waitFor();
  await button(/^Approve/).click({ trial: true });

  await comment("gone", "removed line 7", "SEVEN");
  await comment("kept", "removed line 42", "KEEP");
  await page.goto(origin);
  await button("Send back…").click();
  await button("Send back with 2 comments").click();
  await approval(2);

  // The work moves on between writing a comment and sending it.
  await page.goto(`${origin}/tasks/1/review`);
  await comment("kept", "line 39", "LATE");
  inspan("reject", "1", "once more");
  await approval(3);
  await page.reload();
  await button("Send back with 1 comment").click();
  assert.match(await page.getByLabel("A note to send back").inputValue(), /^At \w{8}, kept:39: LATE$/);
  await button("Send back").click();
  await page.waitForURL("**/tasks/1");
  await approval(4);
});
