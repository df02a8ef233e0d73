// Chromium, signed in to the web page of the sandbox that this runs in.

import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

export function inspan(...args) {
  return JSON.parse(execFileSync("inspan", ["--json", ...args], { encoding: "utf8" }));
}

export async function signIn() {
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM,
    // Its launcher may be a script that needs the machine's own tools. It starts no agent.
    env: { HOME: process.env.HOME, PATH: "/usr/bin:/bin" },
  });
  const context = await browser.newContext();
  context.setDefaultTimeout(90_000);
  const [page, url] = [await context.newPage(), new URL(inspan("web", "--listen", `127.0.0.1:${process.env.WEB_PORT}`).url)];
  await page.goto(url.href);
  await page.locator("#main").waitFor();
  return { browser, context, page, origin: url.origin, token: url.searchParams.get("token") };
}

/** Runs `test` in a browser that is signed in, and fails on any error in the page's scripts. */
export async function inBrowser(test) {
  const session = await signIn();
  const errors = [];
  session.page.on("pageerror", (error) => errors.push(error));
  try {
    await test({ ...session, button: (name) => session.page.getByRole("button", { name }) });
    if (errors.length > 0) throw errors[0];
  } catch (error) {
    console.error(errors, (await session.page.locator("body").innerText()).slice(0, 3000));
    throw error;
  } finally {
    await session.browser.close();
  }
}

/** Waits until `isSo` says so. */
export async function until(what, isSo) {
  const deadline = Date.now() + 90_000;
  while (!(await isSo())) {
    if (Date.now() > deadline) throw new Error(`waited too long for ${what}`);
    await new Promise((go) => setTimeout(go, 20));
  }
}
