// A terminal agent's screen is painted in its colours, and takes keys.

import assert from "node:assert/strict";
import { signIn } from "./browser.js";

const { browser, page, origin } = await signIn();
try {
  await page.goto(`${origin}/tasks/1/terminal`);
  const screen = page.getByRole("group", { name: "The agent's terminal" });
  const colour = await screen.getByText("Name?").evaluate((node) => getComputedStyle(node).color);
  assert.equal(colour, "rgb(240, 122, 114)");
  await screen.pressSequentially("<b>Adam");
  await screen.press("Backspace");
  await screen.press("Enter");
  await screen.getByText("Hello, <b>Ada!").waitFor();
  for (const key of ["Alt+b", "Control+ArrowLeft", "F2"]) await screen.press(key);
  await screen.getByText("^[b^[[1;5D^[OQ").waitFor();
} finally {
  await browser.close();
}
