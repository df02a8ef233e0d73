//! Which of a repository's workflows may deploy or publish when a pull request is merged.
//!
//! This reads files, and runs nothing. Whatever it cannot understand counts as one that may.

mod actions;
mod scripts;
#[cfg(test)]
mod tests;

use inspan_core::text;

use self::scripts::Reader;

const ACTIONS_DIRECTORIES: [&str; 3] =
    [".forgejo/workflows", ".gitea/workflows", ".github/workflows"];

/// The files and directories of other services that act on a push.
const OTHER_SERVICES: [&str; 15] = [
    ".buildkite/",
    ".circleci/",
    ".drone.yml",
    ".gitlab-ci.yml",
    ".travis.yml",
    ".woodpecker.yaml",
    ".woodpecker.yml",
    ".woodpecker/",
    "Jenkinsfile",
    "amplify.yml",
    "azure-pipelines.yml",
    "cloudbuild.yaml",
    "netlify.toml",
    "render.yaml",
    "vercel.json",
];

const UNKNOWN: &str = "is not a workflow that inspan can read";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workflow {
    pub path: String,
    /// What to call it.
    pub name: String,
    /// Why it may deploy. Completes "it …".
    pub why: String,
    /// Its own text, and that of the repository's files that it runs.
    pub contents: String,
}

impl Workflow {
    pub(crate) fn unknown(path: &str, contents: String) -> Self {
        Self {
            path: text::one_line(path),
            name: text::subject(path),
            why: UNKNOWN.to_owned(),
            contents,
        }
    }
}

/// `paths` are all the files of a commit, and `read` gives one's text if it can.
pub fn deploying_workflows(
    base: &str,
    paths: &[String],
    read: &dyn Fn(&str) -> Option<String>,
) -> Vec<Workflow> {
    let examine = |path: &String| {
        let (directory, _) = path.rsplit_once('/').unwrap_or_default();
        let is_actions = ACTIONS_DIRECTORIES.contains(&directory) && is_yaml(path);
        let is_at = |place: &&str| path == place || place.ends_with('/') && path.starts_with(place);
        if !is_actions && !OTHER_SERVICES.iter().any(is_at) {
            return None;
        }
        let workflow = is_actions.then(|| actions::parse(&read(path)?)).flatten();
        if workflow.as_ref().is_some_and(|workflow| !actions::runs_on_merge(workflow, base)) {
            return None;
        }
        let (contents, why) = Reader::new(paths, read).follow(path);
        let unknown = Workflow::unknown(path, contents);
        let Some(workflow) = workflow else { return Some(unknown) };
        let name = workflow["name"].as_str().map(text::subject);
        let name = name.map_or(unknown.name.clone(), |name| format!("{name} ({})", unknown.name));
        let is_for_releases = name.to_lowercase().contains("release");
        let why = why.or(is_for_releases.then(|| "is named for releases".to_owned()))?;
        Some(Workflow { name, why, ..unknown })
    };
    paths.iter().filter_map(examine).collect()
}

fn is_yaml(path: &str) -> bool {
    path.ends_with(".yml") || path.ends_with(".yaml")
}
