// As much of GitHub as inspan uses.
import assert from "node:assert";

import { schema } from "@octokit/graphql-schema";
import { buildClientSchema, graphql } from "graphql";

import { operation } from "./openapi.js";
import { findRoute, FORK, page, REPOSITORY } from "./repository.js";

export function github(state, repo) {
  Object.assign(state, {
    lines: [], statuses: [], workflows: [], mergeableState: "clean",
    /** The routes that the token may not use, as a pattern. */
    forbidden: null,
  });
  const { pull } = repo;
  const owner = () => state.newOwner ?? "acme";
  const pages = () => `https://github.example/${owner()}/shop`;
  const label = (record) => `${record.fork ? "me" : owner()}:${record.branch}`;
  const shown = (record) => ({
    state: "open", merged_at: null, mergeable: true, mergeable_state: state.mergeableState, ...record,
    html_url: `${pages()}/pull/${record.number}`,
    head: { ref: record.branch, sha: repo.head(record), repo: { id: record.fork ?? REPOSITORY } },
    base: { ref: "main", sha: repo.base(), repo: { id: REPOSITORY } },
  });
  const issue = (number) => ({ state: "open", html_url: `${pages()}/issues/${number}`, ...repo.issue(number) });
  const on = (list, sha) => list.filter((record) => record.sha === sha);
  // A workflow run has the id of its check suite.
  const jobsOf = (id) => state.runs.filter((run) => run.check_suite?.id === Number(id));

  const routes = {
    "GET ": () => [200, { id: REPOSITORY, full_name: `${owner()}/shop` }],
    "GET pulls": (_, __, query) => [200, state.pulls.filter((record) => label(record) === query.get("head")).map(shown)],
    "POST pulls": (_, { head, ...rest }) => {
      const opened = repo.open({ ...rest, branch: head.split(":").at(-1), fork: head.startsWith("me:") ? FORK : undefined });
      return opened ? [201, shown(opened)] : [422, { message: "Validation Failed", errors: [{ message: "A pull request already exists" }] }];
    },
    "GET pulls/{pull_number}": (number) => [200, shown(pull(number))],
    "GET pulls/{pull_number}/reviews": (number) => [200, state.reviews.filter((review) => (review.on ?? Number(number)) === Number(number))],
    "GET pulls/{pull_number}/comments": () => [200, state.lines],
    "PUT pulls/{pull_number}/merge": (number, { sha, merge_method }) => {
      assert(state.mergeableState === "clean" && !state.hasQueue, "it merges past the base's rules");
      if (sha !== repo.tip(pull(number))) return [409, { message: "Head branch was modified" }];
      repo.merge(pull(number)).merge_method = merge_method;
      return [200, { merged: true, sha }];
    },
    "GET commits/{ref}/statuses": (sha) => [200, on(state.statuses, sha)],
    "GET commits/{ref}/check-runs": (sha) => [200, on(state.runs, sha), "check_runs"],
    "GET actions/runs": (_, __, query) => [200, on(state.workflows, query.get("head_sha")).map((run) => ({ ...run, check_suite_id: run.id })), "workflow_runs"],
    "GET actions/runs/{run_id}/jobs": (id) => [200, jobsOf(id), "jobs"],
    "GET actions/jobs/{job_id}/logs": () => [302],
    "GET collaborators/{username}/permission": (login) => [200, { permission: state.writers.includes(login) ? "write" : "read" }],
    "GET issues": () => [200, state.issues.map((record) => issue(record.number)).filter((record) => record.state === "open")],
    "GET issues/{issue_number}": (number) => [200, issue(number)],
    "PATCH issues/{issue_number}": (number, change) => [200, issue(Object.assign(repo.issue(number), change).number)],
    "GET issues/{issue_number}/dependencies/blocked_by": (number) => [200, (issue(number).blockers ?? []).map(issue)],
    "GET issues/{issue_number}/comments": (number) => [200, state.comments.filter((comment) => comment.on === Number(number))],
    "POST issues/{issue_number}/comments": (number, comment) => [201, state.comments[state.comments.push({ ...comment, on: Number(number) }) - 1]],
  };

  const rootValue = {
    repository: () => ({
      pullRequest: ({ number }) => ({
        id: number, isMergeQueueEnabled: state.hasQueue, isInMergeQueue: state.queue.some((entry) => entry.pullRequestId === `${number}`),
        reviews: ({ author }) => ({ nodes: [{ authorCanPushToRepository: state.writers.includes(author) }] }),
      }),
    }),
    enqueuePullRequest: ({ input }) => state.queue.push(input) && {},
  };
  let types;

  async function answer(method, url, body) {
    if (url.pathname === "/api/graphql") {
      types ??= buildClientSchema(schema.json, { assumeValid: true });
      const result = await graphql({ schema: types, source: body.query, variableValues: body.variables, rootValue });
      assert.equal(result.errors, undefined);
      return { body: result };
    }
    const [, name, path = ""] = url.pathname.match(/^\/api\/v3\/repos\/(\w+)\/shop(?:\/(.+))?$/);
    if (name === "acme" && state.newOwner) {
      return { status: method === "GET" ? 301 : 307, headers: { location: url.pathname.replace(name, owner()) + url.search } };
    }
    const [route, parameter] = findRoute(routes, `${method} ${path}`);
    const reply = operation(method, `/repos/{owner}/{repo}/${route.split(" ")[1]}`.replace(/\/$/, ""), url.searchParams, body);
    if (name === "me" && !path) return { body: reply(200, { id: FORK, full_name: "me/shop" }) };
    assert.equal(name, owner());
    if (state.forbidden && new RegExp(state.forbidden).test(path)) {
      return { status: 403, body: { message: "Resource not accessible by personal access token" } };
    }
    const [status, value, within] = routes[route](parameter, body, url.searchParams);
    if (status === 302) return { status, headers: { location: "/storage" }, body: reply(status) };
    if (!Array.isArray(value)) return { status: status === 200 ? undefined : status, body: reply(status, value) };
    const [part, headers] = page(value, url.searchParams);
    return { headers, body: reply(status, within ? { [within]: part } : part) };
  }
  return { path: /^\/api\/(v3\/repos|graphql)/, login: /^token the-token$/, answer };
}
