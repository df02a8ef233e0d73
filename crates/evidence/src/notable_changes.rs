//! The kinds of change that deserve a look, whatever the check says.

use std::path::Path;

use inspan_core::evidence::NotableKind;
use inspan_core::workspace::is_manifest;
use inspan_git::ChangedFile;

/// The starts of paths that run code on the team's machines, or configure the agents.
const AUTOMATION: &str = ".buildkite/ .ci/ .circleci/ .claude/ .codex/ .drone.yml .forgejo/ \
    .gitea/ .githooks/ .github/actions/ .github/workflows/ .gitlab-ci.yml .husky/ .inspan/ \
    .mcp.json .pre-commit-config.yaml .travis.yml .woodpecker azure-pipelines.yml \
    bitbucket-pipelines.yml Jenkinsfile";
const PLAIN_FILE: &str = "100644";
const SUBMODULE: &str = "160000";

pub(crate) fn kinds(file: &ChangedFile) -> impl Iterator<Item = NotableKind> {
    let [old_mode, new_mode] =
        [&file.old, &file.new].map(|version| version.as_ref().map(|found| found.mode.as_str()));
    let is_submodule = new_mode == Some(SUBMODULE);
    let has_other_mode = new_mode.is_some_and(|mode| mode != old_mode.unwrap_or(PLAIN_FILE));
    let kinds = [
        (NotableKind::Dependencies, is_submodule || is_manifest(Path::new(&file.path))),
        (NotableKind::Ci, AUTOMATION.split_whitespace().any(|start| file.path.starts_with(start))),
        (NotableKind::Binary, file.lines.is_none() && file.new.is_some()),
        (NotableKind::FileMode, has_other_mode && !is_submodule),
    ];
    kinds.into_iter().filter_map(|(kind, applies)| applies.then_some(kind))
}
