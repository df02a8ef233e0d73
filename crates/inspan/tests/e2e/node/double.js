// A stand-in for a forge and a tracker, on loopback. Every request and reply is checked against their
// published descriptions, and what does not fit is kept in `state.violations`.
//
// Its arguments are a directory with the repositories `bare` and `fork`, and the services to load.
// It prints its address. `POST /_` sets parts of its state, `/_/add` adds a record to each of some
// lists, and `/_/merge` merges a pull request. Each returns the state.
import { createHash } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import { repository } from "./repository.js";

const state = {
  /** Each is `{match, status, headers, body}`, and answers one request whose line it matches. */
  faults: [],
  requests: [],
  violations: [],
  /** The issues of Linear or Jira, and what has been done to them. */
  tickets: [],
  changes: [],
};
const [root, ...names] = process.argv.slice(2);
const repo = repository(state, root);
/** Each has the `path` that it serves, the `login` that it wants, perhaps its `refusal` of another, and its `answer`. */
const services = await Promise.all(names.map(async (name) => (await import(`./${name}.js`))[name](state, repo)));

const controls = {
  "/_": (parts) => Object.assign(state, parts),
  // A record replaces fields of the one with the same `number` or `id`.
  "/_/add": (records) => Object.entries(records).forEach(([list, record]) => {
    const key = ["number", "id"].find((name) => name in record);
    const known = key && state[list].find((other) => other[key] === record[key]);
    if (known) Object.assign(known, record);
    else state[list].push({ id: state[list].length + 1, ...record });
  }),
  "/_/merge": (number) => repo.merge(repo.pull(number)),
};

async function answer(request, url, body) {
  if (url.pathname in controls) {
    controls[url.pathname](body);
    return { body: state };
  }
  const fault = state.faults.findIndex(({ match }) => new RegExp(match).test(`${request.method} ${request.url}`));
  if (fault >= 0) return state.faults.splice(fault, 1)[0];
  if (url.pathname === "/storage") return { body: state.log };
  const service = services.find(({ path }) => path.test(url.pathname));
  if (!service) return { status: 404 };
  if (!service.isPublic?.(url) && !service.login.test(request.headers.authorization)) {
    return service.refusal ?? { status: 401, body: { message: "Bad credentials" } };
  }
  const reply = await service.answer(request.method, url, body);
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
  if (!(url.pathname in controls)) state.requests.push({ line: `${request.method} ${request.url} ${status}`, at });
  response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
