// The second click of a pair lands on whatever the first has put under the pointer.

import assert from "node:assert/strict";
import { inBrowser, inspan } from "./browser.js";

await inBrowser(async ({ page, origin, button }) => {
  const approvals = [];
  page.on("request", (request) => request.method() === "POST" && approvals.push(request.postData()));
  /** Clicks the first Approve as soon as the page has `count` asks, with no time to read it. */
  const clickAtOnce = (count) =>
    page.waitForFunction((count) => {
      if (document.querySelectorAll(".ask").length !== count) return false;
      [...document.querySelectorAll(".ask button")].find((button) => button.textContent.startsWith("Approve")).click();
      return true;
    }, count);

  // The next card slides into the place of one that is answered here.
  let clicked = clickAtOnce(3);
  await button(/^Approve/).first().click();
  await clicked;
  // Or of one that is answered elsewhere.
  clicked = clickAtOnce(2);
  await button(/^Approve/).first().click({ trial: true });
  inspan("cancel", "2");
  await clicked;

  // The second half of a slow double click is refused however late it is.
  await button(/^Approve/).first().click({ trial: true });
  await page.locator("#inbox-heading").click();
  await button(/^Approve/).first().hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });

  // A page that has just opened takes no click either.
  await page.addInitScript(() => {
    const observer = new MutationObserver(() => document.getElementById("approve") && requestAnimationFrame(() => {
      observer.disconnect();
      document.getElementById("approve").click();
    }));
    observer.observe(document, { childList: true, subtree: true });
  });
  await page.goto(`${origin}/tasks/3/review`);
  await button(/^Approve/).click({ trial: true });
  assert.equal(approvals.length, 1);
  inspan("wait", "1", "--until", "done");
  assert.deepEqual(inspan("inbox").map((ask) => ask.task), [3, 4]);

  await button(/^Approve/).click();
  await page.waitForURL(`${origin}/`);
  inspan("wait", "3", "--until", "done");
});
