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
  const [page, url] = [await context.newPage(), new URL(inspan("web", "--listen", "127.0.0.1:0").url)];
  await page.goto(url.href);
  return { browser, context, page, origin: url.origin };
}
