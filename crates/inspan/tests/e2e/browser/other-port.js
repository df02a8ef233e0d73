// A server on another port of the same address is sent nothing, and its page can read nothing.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { inBrowser, inspan } from "./browser.js";

await inBrowser(async ({ context, page, origin, token }) => {
  assert.equal(page.url(), `${origin}/`);
  const received = [];
  const server = createServer((request, response) => {
    received.push(request.url, ...request.rawHeaders);
    response.setHeader("content-type", "text/html").end("<title>Another server</title>");
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const other = `http://127.0.0.1:${server.address().port}/`;
  await page.evaluate((url) => location.assign(url), other);
  await page.waitForURL(other);
  const readable = await page.evaluate(() => JSON.stringify([document.cookie, document.referrer, localStorage, sessionStorage]));
  assert(received.length > 0 && !received.join().includes(token), received.join());
  assert.equal(readable, '["","",{},{}]');
  assert.deepEqual(await context.cookies(), []);

  const tab = await context.newPage();
  await tab.goto(`${origin}/tasks/1`);
  await tab.getByRole("heading", { name: "A draft" }).waitFor();
  inspan("web", "--reset");
  await tab.getByText("You are not signed in").waitFor();
});
