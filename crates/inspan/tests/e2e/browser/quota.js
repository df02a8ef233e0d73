// The usage page and the brief both have a meter for each window.

import assert from "node:assert/strict";
import { inBrowser } from "./browser.js";

await inBrowser(async ({ page }) => {
  for (const name of ["Usage", "Brief"]) {
    await page.getByRole("link", { name }).first().click();
    await page.getByRole("heading", { name, exact: true }).waitFor();
    const meters = await page.getByLabel("Quotas").innerText();
    assert.match(meters, /5-hour quota\s+85% used.*no new task starts.*weekly quota\s+29% used.*20% is reserved/s);
  }
});
