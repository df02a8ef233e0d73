// From the brief until ten tasks have landed. With SCREENSHOTS set, it saves each screen there.

import assert from "node:assert/strict";
import { inBrowser, inspan, until } from "./browser.js";

const { WIDTH, SCREENSHOTS } = process.env;

await inBrowser(async ({ context, page, origin, token, button }) => {
  let clicks = 0;
  const click = async (target) => {
    clicks++;
    await target.click();
  };
  const open = async (target, ready) => {
    await Promise.all([page.waitForEvent("load"), click(target)]);
    await page.locator(ready).waitFor();
  };
  const review = (task) => open(page.locator(`#brief-${task} a[href*=review]`), "#approve");
  const approve = () => open(button(/^Approve/), "#brief");
  const look = async (name) => {
    assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is too wide`);
    for (const colorScheme of SCREENSHOTS ? ["light", "dark"] : []) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `${SCREENSHOTS}/${name}-${WIDTH}-${colorScheme}.png` });
    }
  };
  page.on("request", (request) => assert(request.url().startsWith(origin), request.url()));
  page.on("dialog", (dialog) => assert.fail(dialog.message()));

  await page.setViewportSize({ width: Number(WIDTH), height: 800 });
  await page.getByText("10 to review").waitFor();
  await look("brief");

  await review(1);
  assert.equal(await page.locator("#proposal .markdown strong").innerText(), "one value");
  await page.locator("#proposal").getByText("<img src=x onerror=alert(1)>").waitFor();
  assert.equal(await page.locator("#main img").count(), 0);
  await look("review");
  await click(button("Comment on added line 1"));
  await page.keyboard.type("Name the unit");
  await look("comment");
  await open(button("Send back with 1 comment"), "#brief");

  await review(2);
  await click(button("Try it"));
  const [preview] = await Promise.all([context.waitForEvent("page"), click(page.getByRole("link", { name: "Open the preview" }))]);
  await preview.waitForLoadState();
  const seen = await preview.evaluate(async () => JSON.stringify([await (await fetch("/value_2.py")).text(), { ...localStorage }, { ...sessionStorage }, document.cookie, document.referrer, opener]));
  assert(seen.includes("VALUE = 1") && !seen.includes(token) && !seen.includes(origin), seen);
  await preview.close();
  await look("preview");
  await approve();

  await review(3);
  await open(page.getByRole("link", { name: "Turns" }), "#turns");
  await click(page.getByLabel("A note for the agent to go on with"));
  await page.keyboard.type("Try another way");
  await look("turns");
  await click(button("Rewind to turn 1"));
  await until("the third turn", () => inspan("show", "3").turns.length === 3);
  await open(page.getByRole("link", { name: "Brief" }), "#brief");

  for (const task of [4, 5, 6, 7, 8, 9, 10, 3]) {
    await review(task);
    await approve();
  }
  await review(1);
  assert.deepEqual(await page.locator(".line.added code").allInnerTexts(), ["UNIT = 2"]);
  await page.locator(".patch .finding").getByText("Name the unit").waitFor();
  await look("second-round");
  await approve();
  await page.getByText("10 done").waitFor();
  await look("landed");
  console.log(`${clicks} clicks at ${WIDTH} px, and two notes`);

  for (const [name, path, ready] of [["conversation", "/tasks/3", ".log .markdown"], ["check", "/tasks/3/checks", "#outcome"], ["board", "/", "#tasks"]]) {
    await page.goto(origin + path);
    await page.locator(ready).first().waitFor();
    await look(name);
  }
});
