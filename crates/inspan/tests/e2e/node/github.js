// As much of GitHub as inspan uses, for one repository whose branches are in a real bare one.
import assert from "node:assert";
import { execFileSync } from "node:child_process";

import { schema } from "@octokit/graphql-schema";
import { buildClientSchema, graphql } from "graphql";

import { operation } from "./openapi.js";

const PAGES = "https://github.example/acme/shop";

export function github(state, bare) {
  Object.assign(state, {
    pulls: [], issues: [], comments: [], reviews: [], lines: [], statuses: [], runs: [], writers: [],
    shownHead: null, mergeableState: "clean", hasQueue: false, queue: [], log: "",
  });
  const git = (...words) => execFileSync("git", ["-C", bare, ...words], { encoding: "utf8" }).trim();
  const pull = (number) => state.pulls.find((record) => record.number === Number(number));
  const headOf = (record) => record.sha ?? state.shownHead ?? git("rev-parse", record.branch);
  const shown = (record) => ({
    state: "open", merged_at: null, mergeable: true, mergeable_state: state.mergeableState, ...record,
    html_url: `${PAGES}/pull/${record.number}`,
    head: { ref: record.branch, sha: headOf(record), repo: { id: record.fork ?? 1 } },
    base: { ref: "main", sha: git("rev-parse", "main"), repo: { id: 1 } },
  });
  const issue = (number) => ({ state: "open", html_url: `${PAGES}/issues/${number}`, ...state.issues.find((record) => record.number === Number(number)) });
  const on = (list, sha) => list.filter((record) => record.sha === sha);

  const routes = {
    "GET pulls": (_, __, query) => [200, state.pulls.filter((record) => `acme:${record.branch}` === query.get("head")).map(shown)],
    "POST pulls": (_, { head, ...rest }) => [201, shown(state.pulls[state.pulls.push({ ...rest, number: state.pulls.length + 1, branch: head }) - 1])],
    "GET pulls/{pull_number}": (number) => [200, shown(pull(number))],
    "GET pulls/{pull_number}/reviews": () => [200, state.reviews],
    "GET pulls/{pull_number}/comments": () => [200, state.lines],
    "PUT pulls/{pull_number}/merge": (number, { sha, merge_method }) => {
      assert(state.mergeableState === "clean" && !state.hasQueue, "it merges past the base's rules");
      if (sha !== git("rev-parse", pull(number).branch)) return [409, { message: "Head branch was modified" }];
      git("update-ref", "refs/heads/main", sha);
      Object.assign(pull(number), { state: "closed", merged_at: "now", merge_commit_sha: sha, sha, merge_method });
      return [200, { merged: true, sha }];
    },
    "GET commits/{ref}/statuses": (sha) => [200, on(state.statuses, sha)],
    "GET commits/{ref}/check-runs": (sha) => [200, on(state.runs, sha), "check_runs"],
    "GET actions/jobs/{job_id}/logs": () => [302],
    "GET collaborators/{username}/permission": (login) => [200, { permission: state.writers.includes(login) ? "write" : "read" }],
    "GET issues": () => [200, state.issues.map((record) => issue(record.number)).filter((record) => record.state === "open")],
    "GET issues/{issue_number}": (number) => [200, issue(number)],
    "PATCH issues/{issue_number}": (number, change) => [200, issue(Object.assign(state.issues.find((record) => record.number === Number(number)), change).number)],
    "GET issues/{issue_number}/dependencies/blocked_by": (number) => [200, (issue(number).blockers ?? []).map(issue)],
    "GET issues/{issue_number}/comments": (number) => [200, state.comments.filter((comment) => comment.on === Number(number))],
    "POST issues/{issue_number}/comments": (number, comment) => [201, state.comments[state.comments.push({ ...comment, on: Number(number) }) - 1]],
  };

  const rootValue = {
    repository: () => ({
      pullRequest: ({ number }) => ({ id: number, isMergeQueueEnabled: state.hasQueue, isInMergeQueue: state.queue.some((entry) => entry.pullRequestId === `${number}`) }),
    }),
    enqueuePullRequest: ({ input }) => state.queue.push(input) && {},
  };
  let types;

  return async (method, url, body) => {
    if (url.pathname === "/api/graphql") {
      types ??= buildClientSchema(schema.json, { assumeValid: true });
      const result = await graphql({ schema: types, source: body.query, variableValues: body.variables, rootValue });
      assert.equal(result.errors, undefined);
      return { body: result };
    }
    const line = `${method} ${url.pathname.replace("/api/v3/repos/acme/shop/", "")}`;
    const pattern = (route) => new RegExp(`^${route.replace(/{\w+}/, "([^/]+)")}$`);
    const route = Object.keys(routes).find((name) => pattern(name).test(line));
    assert(route, "there is no such route");
    const reply = operation(method, `/repos/{owner}/{repo}/${route.split(" ")[1]}`, url.searchParams, body);
    const [status, value, within] = routes[route](line.match(pattern(route))[1], body, url.searchParams);
    if (status === 302) return { status, headers: { location: "/storage" }, body: reply(status) };
    if (!Array.isArray(value)) return { status: status === 200 ? undefined : status, body: reply(status, value) };
    const [size, page] = [Number(url.searchParams.get("per_page") ?? 30), Number(url.searchParams.get("page") ?? 1)];
    const part = value.slice((page - 1) * size, page * size);
    const headers = value.length > page * size ? { link: '<https://elsewhere.invalid/next>; rel="next"' } : {};
    return { headers, body: reply(status, within ? { [within]: part } : part) };
  };
}
