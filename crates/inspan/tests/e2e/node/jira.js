// As much of Jira Cloud as inspan uses. It is held to jira.js, whose requests and schemas are generated
// from Atlassian's OpenAPI description.
import assert from "node:assert";

import { findRoute } from "./repository.js";

// With this, its schemas refuse a field that they do not have.
process.env.AUDIT_SCHEMAS = "true";
const api = await import("jira.js/cloud");
/** Each of its methods returns the request that it would send. */
const client = api.createCloudClient({ sendRequest: async (request) => request });

const STATUSES = {
  unstarted: ["To Do", "new"], declined: ["Won't Do", "done"], started: ["In Progress", "indeterminate"], completed: ["Done", "done"],
};
const BLOCKS = { name: "Blocks", inward: "is blocked by", outward: "blocks" };

export function jira(state) {
  const find = (key) => state.tickets.find((ticket) => ticket.id === key);
  const status = (stage = "unstarted") => api.StatusDetailsSchema.parse({ name: STATUSES[stage][0], statusCategory: { key: STATUSES[stage][1] } });
  const linked = ({ id, title, stage }) => ({ key: id, fields: { summary: title, status: status(stage) } });
  const links = ({ id, blockers = [] }) => [
    ...blockers.map((other) => ({ type: BLOCKS, inwardIssue: linked(find(other)) })),
    ...state.tickets.filter((other) => other.blockers?.includes(id)).map((other) => ({ type: BLOCKS, outwardIssue: linked(other) })),
  ];
  const document = (text) => api.DocumentSchema.parse({ type: "doc", version: 1, content: [{ type: "paragraph", content: [{ type: "text", text }] }] });
  const shown = (ticket, wanted = "") => {
    const all = { ...linked(ticket).fields, description: ticket.body ? document(ticket.body) : null, issuelinks: links(ticket).map((link) => api.IssueLinkSchema.parse(link)) };
    return { key: ticket.id, fields: Object.fromEntries(wanted.split(",").map((name) => [name, all[name]])) };
  };

  // Each has the client's method, the schema of the request's body, and the reply or its status.
  const routes = {
    "GET issue/{key}": [client.issues.getIssue, null, (key, { fields }) => (find(key) ? shown(find(key), fields) : 404)],
    "GET issue/{key}/transitions": [client.issues.getTransitions, null, () => ({ transitions: Object.keys(STATUSES).filter((stage) => stage !== state.unreachable).map((stage) => ({ id: stage, to: status(stage) })) })],
    "POST issue/{key}/transitions": [client.issues.doTransition, api.IssueUpdateDetailsSchema, (key, { transition }) => {
      state.changes.push(`${key} ${(find(key).stage = transition.id)}`);
      return 204;
    }],
    "POST issue/{key}/remotelink": [client.issueRemoteLinks.createOrUpdateRemoteIssueLink, api.RemoteIssueLinkRequestSchema, (key, { globalId, object }) => {
      const change = `${key} ${object.url}`;
      if (!globalId || !state.changes.includes(change)) state.changes.push(change);
      return { id: 1 };
    }],
    // One issue to a page: Jira may give fewer than were asked for.
    "GET search/jql": [client.issueSearch.searchAndReconsileIssuesUsingJql, null, (_, { jql, fields, nextPageToken = "0" }) => {
      const label = jql.match(/^\(labels = "(.*)"\) AND statusCategory != Done ORDER BY created ASC$/)?.[1];
      if (!label) return 400;
      const [found, at] = [state.tickets.filter((ticket) => ticket.label === label), Number(nextPageToken)];
      const isLast = at + 1 >= found.length;
      return { issues: found.slice(at, at + 1).map((ticket) => shown(ticket, fields)), isLast, nextPageToken: isLast ? undefined : `${at + 1}` };
    }],
  };
  const ERRORS = { 400: "Error in the JQL Query", 404: "Issue does not exist or you do not have permission to see it." };

  async function answer(method, url, body) {
    const path = url.pathname.replace("/jira", "");
    const [route, issueIdOrKey] = findRoute(routes, `${method} ${path.replace("/rest/api/3/", "")}`);
    const [call, bodySchema, reply] = routes[route];
    const request = await call({ issueIdOrKey });
    assert.equal(`${request.method} ${request.url}`, `${method} ${path}`);
    const query = Object.fromEntries(url.searchParams);
    Object.keys(query).forEach((name) => assert(name in (request.searchParams ?? {}), `there is no parameter ${name}`));
    bodySchema?.parse(body);
    const value = reply(issueIdOrKey, body ?? query);
    if (typeof value !== "number") return { body: request.schema.parse(value) };
    return { status: value, body: ERRORS[value] && api.ErrorCollectionSchema.parse({ errorMessages: [ERRORS[value]], errors: {} }) };
  }
  // A wrong token is taken for a stranger, to whom a search shows nothing.
  const refusal = { headers: { "x-seraph-loginreason": "AUTHENTICATED_FAILED" }, body: { issues: [], isLast: true } };
  return { path: /^\/jira\//, login: new RegExp(`^Basic ${btoa("me@example.com:the-token")}$`), refusal, answer };
}
