// The second click of a pair lands on whatever the first has put under the pointer.

import assert from "node:assert/strict";
import { inBrowser, inspan } from "./browser.js";

await inBrowser(async ({ page, origin, button }) => {
  const approvals = [];
  page.on("request", (request) => request.method() === "POST" && approvals.push(request.postData()));
  /** Has the page click the first Approve in the first frame in which it has `count` asks. */
  const clickAtOnce = (count) =>
    page.evaluate((count) => {
      // Playwright scrolls while it waits for a button. On a scrolled page, the browser would keep the
      // next card where it is, and a button that has not moved needs no guard.
      scrollTo(0, 0);
      window.hasClicked = false;
      const observer = new MutationObserver(() => document.querySelectorAll(".ask").length === count && requestAnimationFrame(() => {
        observer.disconnect();
        [...document.querySelectorAll(".ask button")].find((button) => button.textContent.startsWith("Approve")).click();
        window.hasClicked = true;
      }));
      observer.observe(document, { childList: true, subtree: true });
    }, count);
  const clicked = () => page.waitForFunction(() => window.hasClicked);

  // The next card slides into the place of one that is answered here.
  await button(/^Approve/).first().click({ trial: true });
  await clickAtOnce(3);
  await button(/^Approve/).first().click();
  await clicked();
  // Or of one that is answered elsewhere.
  await button(/^Approve/).first().click({ trial: true });
  await clickAtOnce(2);
  inspan("cancel", "2");
  await clicked();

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
