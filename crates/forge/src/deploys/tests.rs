use super::*;

const CI: &str = ".github/workflows/ci.yml";

fn found(files: &[(&str, &str)]) -> Vec<Workflow> {
    let paths: Vec<String> = files.iter().map(|(path, _)| (*path).to_owned()).collect();
    let read = |wanted: &str| Some(files.iter().find(|(path, _)| *path == wanted)?.1.to_owned());
    deploying_workflows("main", &paths, &read)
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
