// What a terminal's program is sent by the box and the buttons under its screen.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { inBrowser, until } from "./browser.js";

/** All that a program has been sent, once that ends in a full stop. */
async function keysOf(name) {
  const path = `${process.env.ROOT}/keys-${name}`;
  await until("the keys", () => existsSync(path) && readFileSync(path, "utf8").endsWith("."));
  return readFileSync(path, "utf8");
}

await inBrowser(async ({ page, origin, button }) => {
  const box = page.getByLabel("Text to type");
  const typeLines = async (task) => {
    await page.goto(`${origin}/tasks/${task}/terminal`);
    await page.locator("#terminal").getByText("Ready").waitFor();
    await box.fill("one\ntwo");
    await button("Type").click();
  };

  await typeLines(1);
  await button("Ctrl-C").click();
  await page.keyboard.type("a b.");
  assert.equal(await keysOf("bracketed"), "\x1b[200~one\rtwo\x1b[201~\x03a b.");

  const questions = [];
  page.on("dialog", (dialog) => questions.push(dialog.message()) && dialog.dismiss());
  await typeLines(2);
  await page.locator("#terminal").press(".");
  assert.equal(await keysOf("plain"), ".");
  assert.match(questions.join(), /each line break as Enter/);
  assert.equal(await box.inputValue(), "one\ntwo");
});
