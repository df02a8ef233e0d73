// Prints how long the web page takes over each thing, in milliseconds, up to when it is painted.

import { signIn } from "../../../../crates/inspan/tests/e2e/browser/browser.js";

const { browser, page, origin } = await signIn();
const times = new Map();

async function measure(name, act, selector, text) {
  const start = performance.now();
  await act();
  await page.waitForFunction(
    ([selector, text]) => [...document.querySelectorAll(selector)].some((node) => node.textContent.includes(text)),
    [selector, text],
  );
  await page.evaluate(() => new Promise((painted) => requestAnimationFrame(() => setTimeout(painted))));
  times.set(name, [...(times.get(name) ?? []), performance.now() - start]);
}

const open = (path) => () => page.goto(origin + path, { waitUntil: "commit" });
for (let repeat = 0; repeat < Number(process.argv[2]); repeat++) {
  await measure("open with 10,000 tasks", open("/"), "#group-done", "landed");
  await measure("search all tasks for the oldest", () => page.getByRole("searchbox").fill("needle"), ".task", "Haystack");
  await measure("open a 50 MB log", open("/tasks/1"), ".output", "LOG_END");
  await measure("open a 20,000-line diff", open("/tasks/2/review"), ".line", "f10(");
  await measure("go to its end", () => page.evaluate(() => scrollTo(0, 1e9)), ".line", "DIFF_END");
}
console.log(JSON.stringify([...times]));
await browser.close();
