// What the doubles of GitHub and GitLab share: a repository and its fork, whose branches are in real
// bare ones. The records have GitHub's form, so that one test can drive both.
import { execFileSync } from "node:child_process";

export const [REPOSITORY, FORK] = [1, 2];

export function repository(state, root) {
  Object.assign(state, {
    pulls: [], issues: [], comments: [], reviews: [], runs: [], writers: ["writer"],
    /** Set by a rename or a transfer. The old name still redirects. */
    newOwner: null,
    shownHead: null, hasQueue: false, queue: [], log: "",
  });
  const run = (name, words) => execFileSync("git", ["-C", `${root}/${name}`, "-c", "user.name=Forge", "-c", "user.email=forge@example.com", ...words], { encoding: "utf8" }).trim();
  const git = (...words) => run("bare", words);
  const tip = (pull) => run(pull.fork ? "fork" : "bare", ["rev-parse", pull.branch]);
  const numbered = (list) => (number) => state[list].find((record) => record.number === Number(number));
  return {
    tip,
    base: () => git("rev-parse", "main"),
    head: (pull) => pull.sha ?? state.shownHead ?? tip(pull),
    pull: numbered("pulls"),
    issue: numbered("issues"),
    /** `undefined` if the branch has an open one. */
    open(pull) {
      if (state.pulls.some((other) => other.state !== "closed" && other.branch === pull.branch && other.fork === pull.fork)) return undefined;
      tip(pull);
      return state.pulls[state.pulls.push({ ...pull, number: state.pulls.length + 1 }) - 1];
    },
    merge(pull) {
      const sha = tip(pull);
      if (pull.fork) git("fetch", "-q", `${root}/fork`, pull.branch);
      const isAhead = git("merge-base", "main", sha) === git("rev-parse", "main");
      const merged = isAhead ? sha : git("commit-tree", git("merge-tree", "--write-tree", "main", sha), "-p", "main", "-p", sha, "-m", "Merge");
      git("update-ref", "refs/heads/main", merged);
      return Object.assign(pull, { state: "closed", merged_at: "now", merge_commit_sha: merged, sha });
    },
  };
}

/** The route that a request's line matches, and the text in place of its `{parameter}`s. */
export function findRoute(routes, line) {
  for (const route of Object.keys(routes)) {
    const match = line.match(new RegExp(`^${route.replaceAll(/{\w+}/g, "([^/]+)")}$`));
    if (match) return [route, ...match.slice(1)];
  }
  throw new Error("there is no such route");
}

export function page(list, query) {
  const [size, number] = [Number(query.get("per_page") ?? 20), Number(query.get("page") ?? 1)];
  const headers = list.length > number * size ? { link: '<https://elsewhere.invalid/next>; rel="next"' } : {};
  return [list.slice((number - 1) * size, number * size), headers];
}
