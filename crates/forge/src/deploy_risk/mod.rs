//! Which of a repository's workflows may deploy or publish when a pull request is merged.
//!
//! This reads files, and runs nothing. Whatever it cannot understand counts as one that may.

mod github_actions;
mod referenced_scripts;
#[cfg(test)]
mod tests;

use inspan_core::text;

use self::referenced_scripts::ScriptReader;

/// In the order in which Gitea and Forgejo look for one. They read their subdirectories too.
const ACTIONS_DIRECTORIES: [&str; 3] =
    [".forgejo/workflows/", ".gitea/workflows/", ".github/workflows/"];

/// The directories and files, at the root, of other services that act on a push.
const OTHER_CI: &str = ".appveyor.yml .buildkite/ .circleci/ .cirrus.yml .do/app.yaml .drone.yml \
    .gitlab-ci.yml .readthedocs.yaml .readthedocs.yml .semaphore/ .travis.yml .woodpecker.yaml \
    .woodpecker.yml .woodpecker/ appveyor.yml azure-pipelines.yml buildspec.yml cloudbuild.yaml \
    codemagic.yaml heroku.yml";
/// The same for files that may be in any directory.
const HOSTING_FILES: &str = "Jenkinsfile amplify.yml apphosting.yaml fly.toml netlify.toml \
    railway.json railway.toml render.yaml vercel.json wrangler.json wrangler.jsonc wrangler.toml";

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
    fn unknown(path: &str, contents: String) -> Self {
        Self {
            path: text::one_line(path),
            name: text::subject(path),
            why: UNKNOWN.to_owned(),
            contents,
        }
    }
}

/// `paths` are all the files of a commit, and `read` gives one's text if it can. `pipeline` is what
/// the forge's settings name as the project's pipeline: one of `paths`, or something outside them.
pub fn deploying_workflows(
    base: &str,
    paths: &[String],
    pipeline: Option<&str>,
    read: &dyn Fn(&str) -> Option<String>,
) -> Vec<Workflow> {
    let examine = |path: &String| {
        let is_actions = ACTIONS_DIRECTORIES.iter().any(|dir| is_workflow_in(dir, path));
        if !is_actions && !is_other_service(path) && pipeline != Some(path) {
            return None;
        }
        let workflow = is_actions.then(|| github_actions::parse(&read(path)?)).flatten();
        if workflow.as_ref().is_some_and(|workflow| !github_actions::runs_on_merge(workflow, base))
        {
            return None;
        }
        let (contents, why) = ScriptReader::new(paths, read, !is_actions).follow(path);
        let unknown = Workflow::unknown(path, contents);
        let Some(workflow) = workflow else { return Some(unknown) };
        let name = workflow["name"].as_str().map(text::subject);
        let name = name.map_or(unknown.name.clone(), |name| format!("{name} ({})", unknown.name));
        let is_for_releases = name.to_lowercase().contains("release");
        let why = why.or(is_for_releases.then(|| "is named for releases".to_owned()))?;
        Some(Workflow { name, why, ..unknown })
    };
    let outside = pipeline.filter(|name| paths.iter().all(|path| path != name));
    let outside = outside.map(|name| Workflow::unknown(name, String::new()));
    paths.iter().filter_map(examine).chain(outside).collect()
}

/// The names of the Actions workflows that every pull request starts.
pub fn pull_request_workflows(
    paths: &[String],
    read: &dyn Fn(&str) -> Option<String>,
) -> Vec<String> {
    let mut directories = ACTIONS_DIRECTORIES.into_iter();
    let Some(dir) = directories.find(|dir| paths.iter().any(|path| path.starts_with(dir))) else {
        return Vec::new();
    };
    let name = |path: &String| {
        let workflow =
            github_actions::parse(&read(path)?).filter(github_actions::runs_on_every_pull)?;
        Some(text::subject(workflow["name"].as_str().unwrap_or(file_name(path))))
    };
    paths.iter().filter(|path| is_workflow_in(dir, path)).filter_map(name).collect()
}

fn is_workflow_in(dir: &str, path: &str) -> bool {
    path.starts_with(dir) && is_yaml(path)
}

fn is_other_service(path: &str) -> bool {
    let is_at = |place: &str| path == place || place.ends_with('/') && path.starts_with(place);
    OTHER_CI.split(' ').any(is_at) || HOSTING_FILES.split(' ').any(|name| name == file_name(path))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_yaml(path: &str) -> bool {
    path.ends_with(".yml") || path.ends_with(".yaml")
}
