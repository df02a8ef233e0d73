// A stand-in for GitHub and Linear, on loopback. Every request and reply is checked against their
// published descriptions, and what does not fit is kept in `state.violations`.
//
// It prints its address. `GET /_` gives its state, and `POST /_` sets parts of it.
import { createHash } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import { github } from "./github.js";
import { linear } from "./linear.js";

const state = {
  /** Each is `{match, status, headers, body}`, and answers one request whose line it matches. */
  faults: [],
  requests: [],
  violations: [],
};
const services = { github: github(state, process.argv[2]), linear: linear(state) };

async function answer(request, url, body) {
  if (url.pathname === "/_") return { body: Object.assign(state, body) };
  const fault = state.faults.findIndex(({ match }) => new RegExp(match).test(`${request.method} ${request.url}`));
  if (fault >= 0) return state.faults.splice(fault, 1)[0];
  if (url.pathname === "/storage") return { body: state.log };
  if (!/^(token )?the-token$/.test(request.headers.authorization)) {
    return { status: 401, body: { message: "Bad credentials" } };
  }
  const reply = await services[url.pathname.startsWith("/linear") ? "linear" : "github"](request.method, url, body);
  if (request.method !== "GET" || reply.status) return reply;
  const etag = `"${createHash("sha1").update(JSON.stringify(reply.body)).digest("hex")}"`;
  return request.headers["if-none-match"] === etag ? { status: 304 } : { ...reply, headers: { ...reply.headers, etag } };
}

const server = createServer(async (request, response) => {
  const [url, sent, at] = [new URL(request.url, "http://double"), await text(request), Date.now()];
  const reply = await answer(request, url, sent ? JSON.parse(sent) : undefined).catch((error) => {
    state.violations.push(`${request.method} ${request.url}: ${error.stack}`);
    return { status: 500 };
  });
  const { status = 200, headers, body = "" } = reply;
  if (url.pathname !== "/_") state.requests.push({ line: `${request.method} ${request.url} ${status}`, at });
  response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
