// As much of GitLab as inspan uses, for a project in a subgroup.
import assert from "node:assert";

import { operation } from "./gitbeaker.js";
import { findRoute, FORK, page, REPOSITORY } from "./repository.js";

export function gitlab(state, repo) {
  Object.assign(state, {
    /** The newest is the head pipeline, even after a push. Its `head` is a parent of its commit. */
    pipelines: [],
    mergeStatus: "mergeable",
    project: { merge_method: "merge", squash_option: "default_off", auto_devops_enabled: false, ci_config_path: "" },
  });
  const path = () => `${state.newOwner ?? "acme"}/web/shop`;
  const pages = () => `https://gitlab.example/${path()}/-`;
  const logins = [];
  const user = (username) => ({ id: logins.includes(username) ? logins.indexOf(username) : logins.push(username) - 1, username });
  const pipeline = ({ id, sha, status, yaml_errors, head }) => ({
    id, sha, status, yaml_errors, project_id: REPOSITORY, ref: head ? "refs/merge-requests/1/merge" : "work", web_url: `${pages()}/pipelines/${id}`,
  });
  const jobs = (id, list) => (state.pipelines.find((record) => record.id === Number(id))[list] ?? []).map((job) => ({ allow_failure: false, web_url: `${pages()}/jobs/${job.id}`, ...job }));
  const listed = (record) => ({
    iid: record.number, web_url: `${pages()}/merge_requests/${record.number}`, draft: record.title.startsWith("Draft: "),
    state: record.merged_at ? "merged" : record.state === "closed" ? "closed" : "opened",
    source_project_id: record.fork ?? REPOSITORY, source_branch: record.branch, target_branch: "main", sha: repo.head(record),
    merge_commit_sha: record.merge_commit_sha ?? null, squash_commit_sha: null, detailed_merge_status: state.mergeStatus, has_conflicts: false,
  });
  const shown = (record) => ({ ...listed(record), diff_refs: { start_sha: repo.base() }, head_pipeline: state.pipelines.map(pipeline).at(-1) ?? null });
  const issue = ({ number, title, labels = [], state: stage }) => ({
    iid: number, title, labels, state: stage === "closed" ? "closed" : "opened", web_url: `${pages()}/work_items/${number}`, description: "", author: user("writer"),
  });
  const on = (list, number) => state[list].filter((record) => record.on === Number(number));
  const note = ({ id, body, user: author, system = false, resolved, position }) => ({ id, body, system, resolved, position, author: user(author.login) });
  const verdicts = (number) => [...new Map(on("reviews", number).map((review) => [review.user.login, review.state]))];
  const STATES = { APPROVED: "approved", CHANGES_REQUESTED: "requested_changes", COMMENTED: "reviewed" };
  const NOTES = { APPROVED: "approved this merge request", CHANGES_REQUESTED: "requested changes", COMMENTED: "left review comments" };
  const verdictNotes = (number) => on("reviews", number).map((review) => ({ ...review, id: 1000 + review.id, body: NOTES[review.state], system: true }));
  const car = (number) => (state.queue.some((entry) => entry.number === Number(number)) ? { status: "fresh" } : 404);

  // Each has Gitbeaker's method; its arguments after the project's id, or `all` of them, or null if it
  // takes the id as an option; and the reply or its status.
  const routes = {
    "GET merge_requests": ["MergeRequests.all", null, (_, sent) => state.pulls.filter((record) => record.branch === sent.source_branch).map(listed)],
    "POST merge_requests": ["MergeRequests.create", () => [], (_, { source_branch, title, description, target_project_id }, project) => {
      assert.equal(target_project_id, REPOSITORY);
      assert.doesNotMatch(description, /^\/\w/m, "the description runs a quick action");
      const opened = repo.open({ branch: source_branch, title, body: description, fork: project === FORK ? FORK : undefined });
      return opened ? shown(Object.assign(opened, { squash: state.project.squash_option === "default_on" })) : 409;
    }],
    "GET merge_requests/{iid}": ["MergeRequests.show", (iid) => [iid], (iid) => shown(repo.pull(iid))],
    "PUT merge_requests/{iid}": ["MergeRequests.edit", (iid) => [iid], (iid, { squash }) => shown(Object.assign(repo.pull(iid), { squash }))],
    "PUT merge_requests/{iid}/merge": ["MergeRequests.merge", (iid) => [iid], (iid, { sha, squash }) => {
      assert(state.mergeStatus === "mergeable" && !state.hasQueue, "it merges past the base's rules");
      repo.pull(iid).squash ||= squash;
      return sha === repo.tip(repo.pull(iid)) ? shown(repo.merge(repo.pull(iid))) : 409;
    }],
    "GET merge_requests/{iid}/approvals": ["MergeRequestApprovals.showConfiguration", (iid) => [{ mergerequestIId: iid }], (iid) => ({
      approved_by: verdicts(iid).filter(([, verdict]) => verdict === "APPROVED").map(([login]) => ({ user: user(login) })),
    })],
    "GET merge_requests/{iid}/reviewers": ["MergeRequests.showReviewers", (iid) => [iid], (iid) => verdicts(iid).map(([login, verdict]) => ({ user: user(login), state: STATES[verdict] }))],
    "GET merge_requests/{iid}/discussions": ["MergeRequestDiscussions.all", (iid) => [iid], (iid) => [...on("comments", iid), ...verdictNotes(iid)].map((comment) => ({ notes: [note(comment)] }))],
    "GET merge_trains/merge_requests/{iid}": ["MergeTrains.showStatus", (iid) => [iid], car],
    "POST merge_trains/merge_requests/{iid}": ["MergeTrains.addMergeRequest", (iid) => [iid], (iid, sent) => state.queue.push({ number: Number(iid), ...sent }) && car(iid)],
    "GET pipelines/{id}/jobs": ["Jobs.all", (id) => [{ pipelineId: id }], (id) => jobs(id, "jobs")],
    "GET pipelines/{id}/bridges": ["Jobs.allPipelineBridges", (id) => [id], (id) => jobs(id, "bridges")],
    "GET jobs/{id}/trace": ["Jobs.showLog", (id) => [id], () => state.log],
    "GET repository/commits/{sha}": ["Commits.show", (sha) => [sha], (sha) => ({ parent_ids: [repo.base(), state.pipelines.find((record) => record.sha === sha).head] })],
    "GET members/all/{id}": ["ProjectMembers.show", (id) => [id, { includeInherited: true }], (id) => {
      if (logins[id] === "reporter") return { access_level: 20 };
      return state.writers.includes(logins[id]) ? { access_level: 30 } : 404;
    }],
    "GET issues": ["Issues.all", null, () => state.issues.map(issue).filter((record) => record.state === "opened").reverse()],
    "GET issues/{iid}": ["Issues.show", (iid, projectId) => ({ all: [iid, { projectId }] }), (iid) => (repo.issue(iid) ? issue(repo.issue(iid)) : 404)],
    "PUT issues/{iid}": ["Issues.edit", (iid) => [iid], (iid, { state_event }) => issue(Object.assign(repo.issue(iid), { state: { close: "closed" }[state_event] }))],
    "GET issues/{iid}/links": ["IssueLinks.all", (iid) => [iid], (iid) => state.issues.flatMap((other) => {
      if (repo.issue(iid).blockers?.includes(other.number)) return [{ ...issue(other), link_type: "is_blocked_by" }];
      return other.blockers?.includes(Number(iid)) ? [{ ...issue(other), link_type: "blocks" }] : [];
    })],
    "GET issues/{iid}/notes": ["IssueNotes.all", (iid) => [iid], (iid) => on("comments", iid).map(note)],
    "POST issues/{iid}/notes": ["IssueNotes.create", (iid) => [iid], (iid, { body }) => {
      return note(state.comments[state.comments.push({ id: state.comments.length + 1, on: Number(iid), body, user: { login: "me" } }) - 1]);
    }],
  };

  async function project(name, line) {
    const hold = await operation("Projects.show", [name], line, {});
    if (name === "acme/web/shop" && state.newOwner) return { status: 301, headers: { location: `/api/v4/projects/${encodeURIComponent(path())}` } };
    const body = { [path()]: { id: REPOSITORY, merge_trains_enabled: state.hasQueue, ...state.project }, "me/shop": { id: FORK } }[name];
    if (!body) return { status: 404, body: { message: "404 Project Not Found" } };
    hold(body);
    return { body };
  }

  const isPublic = (url) => url.pathname === "/-/manifest.json";

  async function answer(method, url, body) {
    if (isPublic(url)) return { body: { name: "GitLab", start_url: "/explore/projects" } };
    const line = `${method} ${url.pathname.replace("/api/v4/", "")}`;
    const [, id, rest] = url.pathname.match(/^\/api\/v4\/projects\/([^/]+)(?:\/(.+))?$/);
    if (!rest) return project(decodeURIComponent(id), line);
    const [route, parameter] = findRoute(routes, `${method} ${rest}`);
    assert(Number(id) === REPOSITORY || route === "POST merge_requests", "it is not in that project");
    const [name, argumentsOf, reply] = routes[route];
    const given = argumentsOf?.(parameter, id) ?? { all: [{ projectId: id }] };
    const sent = { ...Object.fromEntries(url.searchParams), ...body };
    const hold = await operation(name, given.all ?? [id, ...given], line, sent);
    const value = reply(parameter, sent, Number(id));
    if (typeof value === "number") return { status: value, body: { message: [`${value}`] } };
    hold(value);
    const [part, headers] = Array.isArray(value) ? page(value, url.searchParams) : [value];
    return { headers, body: part };
  }
  return { path: /^\/(api\/v4|-)\//, login: /^Bearer the-token$/, isPublic, answer };
}
