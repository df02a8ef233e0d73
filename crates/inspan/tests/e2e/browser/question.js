// What was typed under a question goes with the option that is clicked.

import assert from "node:assert/strict";
import { inBrowser } from "./browser.js";

await inBrowser(async ({ page, button }) => {
  await page.getByLabel("Your own answer").fill("but a dark one");
  const [response] = await Promise.all([page.waitForResponse("**/v1/actions"), button("blue").click()]);
  const { choice, note } = response.request().postDataJSON();
  assert.deepEqual([response.status(), choice, note], [200, "blue", "but a dark one"]);
});
