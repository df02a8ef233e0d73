use std::fs;

use super::*;

const DEPENDS: &str = r#"{"dependencies": {"a": "1"}}"#;

/// The lines of the script that run a package manager.
fn commands(files: &[(&str, &str)], locks: LockFilePolicy) -> Option<String> {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    Some(detect(&Directory(dir.path()), locks)?.replace(PRELUDE, ""))
}

#[track_caller]
fn assert_runs(files: &[(&str, &str)], locks: LockFilePolicy, parts: &[&str]) {
    let script = commands(files, locks).unwrap();
    assert!(parts.iter().all(|part| script.contains(part)), "{script}");
}

#[test]
fn a_project_with_nothing_to_install_has_no_setup() {
    let files = [("package.json", r#"{"dependencies": {}}"#), ("pyproject.toml", "[tool.ruff]")];
    assert_eq!(commands(&files, LockFilePolicy::Keep), None);
}

#[test]
fn the_lock_file_picks_the_package_manager_and_is_updated_only_when_asked() {
    let cases = [
        ("package-lock.json", "# npm\n", "--no-save"),
        ("pnpm-lock.yaml", "# pnpm\n", " --frozen-lockfile"),
        ("yarn.lock", "# yarn\n", "--pure-lockfile"),
        ("bun.lockb", "# bun\n", "--no-save"),
        ("uv.lock", "# npm, uv\n", "--frozen"),
    ];
    for (lock, managers, flag) in cases {
        let files = [("package.json", DEPENDS), (lock, "")];
        assert_runs(&files, LockFilePolicy::Keep, &[managers, flag]);
        assert!(!commands(&files, LockFilePolicy::Update).unwrap().contains(flag));
    }
}

#[test]
fn the_stated_package_manager_beats_another_managers_lock_file() {
    let package = "\u{feff}{\"packageManager\": \"yarn@4.1.0\", \"workspaces\": [\"a\"]}";
    let files = [("package.json", package), ("pnpm-lock.yaml", ""), ("yarn.lock", "")];
    assert_runs(&files, LockFilePolicy::Keep, &["run yarn install --immutable\n"]);
}

#[test]
fn pip_gets_the_files_groups_and_extras_for_development_as_quoted_words() {
    let pyproject = r#"
        project.optional-dependencies = { test = ["a"], docs = ["b"] }
        [dependency-groups]
        dev = ["c>=1; $(x)", "--index-url=x", { include-group = "typing" }]
        typing = ["d", { include-group = "dev" }]
    "#;
    let files = [
        ("pyproject.toml", pyproject),
        ("requirements-dev.txt", ""),
        ("requirements/tests.txt", ""),
        ("requirements/docs.txt", ""),
    ];
    let parts = [
        "-r requirements-dev.txt\n",
        "-r requirements/tests.txt\n",
        "input 'c>=1; $(x)' d -e '.[test]'\n",
    ];
    assert_runs(&files, LockFilePolicy::Keep, &parts);
    assert!(!commands(&files, LockFilePolicy::Keep).unwrap().contains("docs"));
}

#[test]
fn several_package_managers_can_apply() {
    let files =
        [("Cargo.toml", "[workspace]"), ("go.mod", ""), ("Gemfile", ""), ("poetry.lock", "")];
    let parts =
        ["# poetry, bundler, go, cargo\n", "leave_no Cargo.lock", "--workspace --no-run || true"];
    assert_runs(&files, LockFilePolicy::Keep, &parts);
}
