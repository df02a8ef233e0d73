//! Guessing a project's check.

use super::javascript::Package;
use super::{ProjectFileSource, RootFileReader, python};

/// The command that runs a project's tests once its detected setup has run.
pub fn propose_check(project: &dyn ProjectFileSource) -> Option<&'static str> {
    let root = &RootFileReader::of(project);
    let has_target = |target: &str| {
        let makefiles = ["Makefile", "makefile", "GNUmakefile"].map(|name| root.text(name));
        makefiles.iter().any(|text| text.lines().any(|line| line.starts_with(target)))
    };
    let has_tests = |package: &Package| {
        let script = package.json["scripts"]["test"].as_str();
        script.is_some_and(|script| !script.contains("no test specified"))
    };
    if root.has("Cargo.toml") {
        Some(cargo_test(root))
    } else if let Some(package) = Package::of(root).filter(has_tests) {
        Some(match package.manager {
            "pnpm" => "pnpm test",
            "yarn" => "yarn test",
            "bun" => "bun run test",
            _ => "npm test",
        })
    } else if root.has("go.mod") {
        Some("go test ./...")
    } else if python::uses_pytest(root) {
        Some(match python::manager(root) {
            "uv" => "uv run pytest",
            "poetry" => "poetry run pytest",
            _ => "pytest",
        })
    } else if root.has("Gemfile") && root.has("spec") {
        Some("bundle exec rspec")
    } else if root.has("Gemfile") && root.has("Rakefile") && root.has("test") {
        Some("bundle exec rake test")
    } else if has_target("test:") {
        Some("make test")
    } else {
        has_target("check:").then_some("make check")
    }
}

pub(super) fn cargo_test(root: &RootFileReader) -> &'static str {
    if root.text("Cargo.toml").contains("[workspace") {
        "cargo test --workspace"
    } else {
        "cargo test"
    }
}
