use super::*;

const CI: &str = ".github/workflows/ci.yml";

fn found(files: &[(&str, &str)]) -> Vec<Workflow> {
    let paths: Vec<String> = files.iter().map(|(path, _)| (*path).to_owned()).collect();
    let read = |wanted: &str| Some(files.iter().find(|(path, _)| *path == wanted)?.1.to_owned());
    deploying_workflows("main", &paths, None, &read)
}

fn why(files: &[(&str, &str)]) -> Option<String> {
    found(files).pop().map(|workflow| workflow.why)
}

fn on_push(job: &str) -> String {
    format!("on: push # never a deploy\njobs: {{a: {{runs-on: ubuntu-latest, {job}}}}}")
}

#[test]
fn only_a_workflow_that_the_merge_may_start_counts() {
    let cases = [
        ("push", true),
        ("[pull_request, push]", true),
        ("{push: {branches: ['ma*']}}", true),
        ("{push: {branches: ['mainx?']}}", true),
        ("{push: {branches: [main], tags: [v1]}}", true),
        ("{push: {branches-ignore: [other], paths: [docs]}}", true),
        ("{pull_request: {types: [closed]}}", true),
        ("{workflow_run: {workflows: [CI]}}", true),
        ("null", true),
        ("[pull_request, workflow_dispatch, schedule]", false),
        ("{push: {tags: ['v*']}}", false),
        ("{push: {branches: ['stable/**', mai]}}", false),
        ("{push: {branches-ignore: [main]}}", false),
    ];
    for (events, counts) in cases {
        let workflow = format!("on: {events}\njobs: {{a: {{environment: live}}}}");
        assert_eq!(why(&[(CI, &workflow)]).is_some(), counts, "{events}");
    }
}

#[test]
fn a_workflow_with_the_means_to_deploy_is_told_from_one_that_tests() {
    let cases = [
        ("steps: [{uses: actions/checkout@v5}, {run: cargo build --release}]", None),
        ("permissions: {contents: read}, steps: [{uses: some/linter@v1}]", None),
        (
            "steps: [{uses: some/linter@v1}]",
            Some("runs `some/linter@v1`, which inspan cannot read"),
        ),
        (
            "permissions: {}, uses: a/b/c.yml@v1",
            Some("runs `a/b/c.yml@v1`, which inspan cannot read"),
        ),
        ("steps: [{run: cargo publish}]", Some("mentions `publish`")),
        ("env: {KEY: '${{ secrets.KEY }}'}", Some("uses a secret")),
        ("permissions: {id-token: write}", Some("has permission to publish")),
        ("strategy: {matrix: {os: [self-hosted]}}", Some("runs on your own machines")),
        ("steps: [", Some(UNKNOWN)),
    ];
    for (job, expected) in cases {
        assert_eq!(why(&[(CI, &on_push(job))]).as_deref(), expected, "{job}");
    }
    assert_eq!(why(&[(".gitlab-ci.yml", "test: {script: make}")]).as_deref(), Some(UNKNOWN));
    let aliases = format!("on: pull_request\na: &a [1]\nb: [{}]", "*a, ".repeat(13));
    assert_eq!(why(&[(CI, &aliases)]).as_deref(), Some(UNKNOWN));
}

#[test]
fn what_a_workflow_runs_is_read_too_and_its_change_is_a_change() {
    let cases = [
        ("steps: [{run: cd tools && sh ship.sh}]", "tools/ship.sh", "git push X"),
        ("steps: [{run: ./ci/run}]", "ci/run", "git push X"),
        ("steps: [{run: make all}]", "Makefile", "all:\n\tgit push X"),
        (
            "steps: [{run: npm test}]",
            "package.json",
            r#"{"scripts": {"posttest": "npm run up", "up": "git push X"}}"#,
        ),
        (
            "steps: [{uses: ./.github/ship}]",
            ".github/ship/action.yml",
            "runs: {steps: [{run: git push X}]}",
        ),
        (
            "uses: ./.github/workflows/b.yml",
            ".github/workflows/b.yml",
            "on: workflow_call\njobs: {b: {steps: [{run: git push X}]}}",
        ),
    ];
    for (job, path, text) in cases {
        let with = |text: &str| found(&[(CI, &on_push(job)), (path, text), ("other.sh", "deploy")]);
        assert_eq!(with(text)[0].why, format!("runs {path}, which mentions `git push`"));
        assert_ne!(with(text)[0].contents, with(&text.replace('X', "Y"))[0].contents, "{path}");
        assert_eq!(with(&text.replace("git push", "echo")), [], "{path}");
    }
    let manifest = r#"{"scripts": {"test": "jest", "ship": "npm publish"}}"#;
    assert_eq!(
        why(&[(CI, &on_push("steps: [{run: npm test}]")), ("package.json", manifest)]),
        None
    );
}

#[test]
fn workflows_in_subdirectories_and_the_files_of_other_services_count() {
    let workflow = on_push("environment: live");
    let paths = [".gitea/workflows/prod/ship.yml", "apps/web/vercel.json", ".readthedocs.yaml"];
    for path in paths {
        assert_eq!(found(&[(path, &workflow)])[0].path, path);
    }
    assert_eq!(found(&[("docs/.gitlab-ci.yml", &workflow), ("not-vercel.json", "{}")]), []);
}

#[test]
fn a_change_to_what_a_pipeline_includes_is_a_change() {
    let cases = [
        (".gitlab-ci.yml", "include: ship.yml", "ship.yml"),
        (".gitlab-ci.yml", "include: {local: '/ci/**/*.yml'}", "ci/jobs/ship.yml"),
        ("ci/main.yml", "include: ['ci/*.yml']", "ci/ship.yml"),
    ];
    for (pipeline, text, included) in cases {
        let paths = [pipeline, included].map(str::to_owned);
        let with = |job: &str| {
            let read = |path: &str| Some(if path == pipeline { text } else { job }.to_owned());
            deploying_workflows("main", &paths, Some(pipeline), &read)
        };
        assert_eq!(with("a: {script: make}").len(), 1);
        assert_ne!(with("a: {script: make}"), with("a: {script: ship}"), "{text}");
    }
}

#[test]
fn only_a_workflow_with_no_filter_is_expected_on_every_pull_request() {
    let files = [
        (".gitea/workflows/a.yml", "name: Tests\non: [push, pull_request]"),
        (".gitea/workflows/b.yml", "on: {pull_request: }"),
        (".gitea/workflows/c.yml", "on: {pull_request: {paths: [docs]}}"),
        (".gitea/workflows/d.yml", "on: push"),
        (".github/workflows/e.yml", "on: pull_request"),
    ];
    let paths = files.map(|(path, _)| path.to_owned());
    let read = |wanted: &str| Some(files.iter().find(|(path, _)| *path == wanted)?.1.to_owned());
    assert_eq!(pull_request_workflows(&paths, &read), ["Tests", "b.yml"]);
}
