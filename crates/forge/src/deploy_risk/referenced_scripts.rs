//! Following a workflow into the repository's scripts, actions and other workflows that it names.

use std::collections::BTreeSet;

use inspan_core::text;
use serde_json::Value;

use super::{github_actions, is_yaml};

const MAX_FILES: usize = 100;

/// Words that are seldom in a script that only builds and tests.
const SIGNS: [&str; 16] = [
    "deploy",
    "publish",
    "--push",
    "docker push",
    "gem push",
    "gh release",
    "gh workflow",
    "git push",
    "goreleaser",
    "helm upgrade",
    "kubectl ",
    "nuget push",
    "scp ",
    "semantic-release",
    "terraform apply",
    "twine upload",
];

const SCRIPT_ENDINGS: [&str; 10] =
    [".bash", ".cjs", ".js", ".mjs", ".mk", ".ps1", ".py", ".rb", ".sh", ".ts"];

/// The programs that run a file without naming it.
const RUNNERS: [(&str, &str); 10] = [
    ("bun", "package.json"),
    ("just", "justfile"),
    ("just", "Justfile"),
    ("make", "Makefile"),
    ("nox", "noxfile.py"),
    ("npm", "package.json"),
    ("pnpm", "package.json"),
    ("rake", "Rakefile"),
    ("task", "Taskfile.yml"),
    ("yarn", "package.json"),
];

pub(super) struct ScriptReader<'a> {
    paths: &'a [String],
    read: &'a dyn Fn(&str) -> Option<String>,
    /// Whether any YAML file that is named may be included, as in GitLab's pipelines.
    has_includes: bool,
    /// The files that have been named, in that order.
    found: Vec<&'a str>,
    /// Every word so far. These decide which scripts of a `package.json` run.
    words: BTreeSet<String>,
}

impl<'a> ScriptReader<'a> {
    pub(super) fn new(
        paths: &'a [String],
        read: &'a dyn Fn(&str) -> Option<String>,
        has_includes: bool,
    ) -> Self {
        Self { paths, read, has_includes, found: Vec::new(), words: BTreeSet::new() }
    }

    /// The text of a workflow and of all that it runs, and the first reason why that may deploy.
    pub(super) fn follow(mut self, workflow: &'a str) -> (String, Option<String>) {
        self.found.push(workflow);
        let mut contents = String::new();
        let mut why = None;
        for index in 0..MAX_FILES {
            let Some(&path) = self.found.get(index) else { return (contents, why) };
            let reason = match (self.read)(path) {
                Some(text) => {
                    let text = if path.ends_with("package.json") {
                        self.package_scripts(&text)
                    } else {
                        text
                    };
                    contents += &format!("{path}\0{text}\0");
                    self.examine(path, &text)
                }
                None => Some("cannot be read".to_owned()),
            };
            let route = if index == 0 {
                String::new()
            } else {
                format!("runs {}, which ", text::subject(path))
            };
            why = why.or(reason.map(|reason| route + &reason));
        }
        (contents, why.or(Some("runs more files than inspan reads".to_owned())))
    }

    fn examine(&mut self, path: &str, text: &str) -> Option<String> {
        let document = is_yaml(path).then(|| github_actions::parse(text)).flatten();
        let code = match &document {
            Some(document) => github_actions::strings(document).join("\n"),
            None => {
                text::join(text.lines().filter(|line| !line.trim_start().starts_with('#')), "\n")
            }
        };
        let is_word = |character: char| character.is_alphanumeric() || "._-/:*".contains(character);
        for word in code.split(|character| !is_word(character)).filter(|word| !word.is_empty()) {
            if self.words.insert(word.to_owned()) {
                self.add_named_by(word);
            }
        }
        let code = code.to_lowercase();
        let sign = SIGNS.iter().find(|sign| code.contains(*sign));
        let means = match &document {
            Some(document) => github_actions::means_to_deploy(document),
            None => is_yaml(path).then(|| "cannot be read".to_owned()),
        };
        sign.map(|sign| format!("mentions `{}`", sign.trim())).or(means)
    }

    /// A word may be relative to any directory, so it names each file whose path ends with it.
    fn add_named_by(&mut self, word: &str) {
        let name = word.trim_start_matches("../").trim_start_matches("./").trim_matches('/');
        let is_included = self.has_includes && is_yaml(name) && !name.contains("lock.");
        let glob = name.split_once('*').zip(name.rsplit_once('*')).filter(|_| is_included);
        let is_code = is_included
            || SCRIPT_ENDINGS.iter().any(|ending| name.ends_with(ending))
            || is_yaml(name) && word.contains('/')
            || word.contains('/')
                && name.rsplit('/').next().is_some_and(|file| !file.contains('.'));
        let run = RUNNERS.iter().filter(|(runner, _)| *runner == word).map(|(_, file)| *file);
        let mut names: Vec<String> =
            run.chain(is_code.then_some(name)).map(str::to_owned).collect();
        let action = word.strip_prefix("./").map(|_| format!("{name}/action.y"));
        let action = action.as_deref().map(|start| start.trim_start_matches('/'));
        names.retain(|name| !name.is_empty());
        if names.is_empty() && action.is_none() {
            return;
        }
        for path in self.paths {
            let ends_with = |name: &String| {
                path.strip_suffix(name)
                    .is_some_and(|start| start.is_empty() || start.ends_with('/'))
            };
            let is_in_glob = glob.is_some_and(|((start, _), (_, end))| {
                path.starts_with(start) && path.ends_with(end)
            });
            let is_named = is_in_glob
                || names.iter().any(ends_with)
                || action.is_some_and(|start| path.starts_with(start));
            if is_named && self.found.len() <= MAX_FILES && !self.found.contains(&path.as_str()) {
                self.found.push(path);
            }
        }
    }

    /// Only the scripts that may run, so that a new dependency is not a change to the workflow.
    fn package_scripts(&self, manifest: &str) -> String {
        let Ok(manifest) = serde_json::from_str::<Value>(manifest) else {
            return manifest.to_owned();
        };
        let scripts = manifest["scripts"].as_object().into_iter().flatten();
        let mut waiting: Vec<(&String, &str)> =
            scripts.filter_map(|(name, script)| Some((name, script.as_str()?))).collect();
        let mut run = String::new();
        loop {
            let is_named = |(name, _): &(&String, &str)| {
                let main = name.strip_prefix("pre").or(name.strip_prefix("post")).unwrap_or(name);
                let is_called = |name: &str| self.words.contains(name) || run.contains(name);
                // Installing runs these by itself.
                main == "install" || *name == "prepare" || is_called(name) || is_called(main)
            };
            let Some(index) = waiting.iter().position(is_named) else { return run };
            run += &format!("{}\n", waiting.remove(index).1);
        }
    }
}
