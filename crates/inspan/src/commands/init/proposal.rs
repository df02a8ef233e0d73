//! Guessing a project's check.

use std::fs;
use std::path::Path;

use inspan_sys::files;

/// The command that runs a project's tests, going by the files at its root.
pub(super) fn propose(root: &Path) -> Option<&'static str> {
    let has = |name: &str| root.join(name).exists();
    let read = |name: &str| {
        fs::read(root.join(name))
            .map(|it| String::from_utf8_lossy(&it).into_owned())
            .unwrap_or_default()
    };
    let by_lock = |choices: &[(&str, &'static str)], usual| {
        choices.iter().find(|(lock, _)| has(lock)).map_or(usual, |it| it.1)
    };
    let package: serde_json::Value =
        serde_json::from_str(read("package.json").trim_start_matches('\u{feff}'))
            .unwrap_or_default();
    let is_python_test = |path: std::path::PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("test_") && name.ends_with(".py") || name.ends_with("_test.py")
    };
    let has_target = |target: &str| {
        ["Makefile", "makefile", "GNUmakefile"]
            .iter()
            .any(|file| read(file).lines().any(|line| line.starts_with(target)))
    };

    if has("Cargo.toml") {
        Some(if read("Cargo.toml").contains("[workspace]") {
            "cargo test --workspace"
        } else {
            "cargo test"
        })
    } else if package["scripts"]["test"]
        .as_str()
        .is_some_and(|script| !script.contains("no test specified"))
    {
        Some(by_lock(
            &[
                ("pnpm-lock.yaml", "pnpm test"),
                ("yarn.lock", "yarn test"),
                ("bun.lock", "bun run test"),
            ],
            "npm test",
        ))
    } else if has("go.mod") {
        Some("go test ./...")
    } else if has("pytest.ini")
        || has("conftest.py")
        || ["pyproject.toml", "setup.cfg", "tox.ini"]
            .iter()
            .any(|file| read(file).contains("pytest"))
        || ["", "tests", "test"]
            .iter()
            .any(|dir| files::children(&root.join(dir)).any(is_python_test))
    {
        Some(by_lock(
            &[("uv.lock", "uv run pytest"), ("poetry.lock", "poetry run pytest")],
            "pytest",
        ))
    } else if has_target("test:") {
        Some("make test")
    } else if has_target("check:") {
        Some("make check")
    } else {
        has("pyproject.toml").then_some("pytest")
    }
}
