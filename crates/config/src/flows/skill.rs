//! Skills: prompts in Markdown files, inspan's own or those of the user's agents.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use inspan_core::flow::Prompt;
use inspan_core::text;
use yaml_rust2::scanner::{Scanner, TokenType};
use yaml_rust2::{Yaml, YamlLoader};

use super::parse::{Location, NameWithLocation};
use super::{FlowLoader, FlowOrSkillFile, NAME_RULE, is_name, on_disk};
use crate::ConfigError;

/// Under a repository's root, and under the user's home unless the variable names another place.
const AGENTS_DIRS: [(&str, Option<&str>); 3] =
    [(".claude", Some("CLAUDE_CONFIG_DIR")), (".agents", None), (".codex", Some("CODEX_HOME"))];

impl FlowLoader<'_> {
    /// The prompt, and the line on which its text begins. `given` are the step's values for its
    /// variables.
    pub(super) fn skill(
        &self,
        (name, at): &NameWithLocation,
        given: BTreeMap<String, String>,
    ) -> Result<(Prompt, Location), ConfigError> {
        let missing = || {
            let remedy = format!(
                "write .inspan/skills/{name}.md, and commit it; or put it in `skills` beside your config"
            );
            let remedy = if is_name(name) { remedy } else { NAME_RULE.to_owned() };
            at.fault(format!("there is no skill `{}`", text::subject(name)), remedy)
        };
        let found = if is_name(name) { self.find_skill(name) } else { None };
        let (source, folder) = found.ok_or_else(missing)?;
        let source = source?;
        let (front, body) = split(&source.text);
        let line = source.text[..source.text.len() - body.len()].matches('\n').count() + 1;
        let location = Location { file: source.file.clone(), line: Some(line) };
        if body.trim().is_empty() {
            return Err(location.fault(
                "the skill is empty".to_owned(),
                "write its prompt after the front matter",
            ));
        }
        // The front matter of an agent's skill is for that agent, so it is not read.
        if let Some(folder) = folder {
            let text =
                format!("{}\n\n(This skill's files are in {}.)", body.trim(), folder.display());
            return Ok((Prompt::Borrowed { text }, location));
        }
        if front.is_empty() && body.trim_start().starts_with("---\n") {
            return Err(location
                .fault("the front matter never ends".to_owned(), "end it with a line of ---"));
        }
        let mut variables = BTreeMap::new();
        for (variable, default) in declared(&source, front)? {
            let value = given.get(&variable).cloned().or(default).ok_or_else(|| {
                let remedy = format!("add with = {{ {variable} = \"…\" }} to the step");
                at.fault(format!("the skill `{name}` needs a value for `{variable}`"), remedy)
            })?;
            variables.insert(variable, value);
        }
        variables.extend(given);
        Ok((Prompt::Template { text: body.to_owned(), variables }, location))
    }

    /// A skill that belongs to an agent comes with its folder.
    fn find_skill(
        &self,
        name: &str,
    ) -> Option<(Result<FlowOrSkillFile, ConfigError>, Option<PathBuf>)> {
        let own = self.in_repo(name, &format!(".inspan/skills/{name}.md"));
        let own =
            own.or_else(|| on_disk(name, &self.beside_config("skills").join(format!("{name}.md"))));
        let in_repo = |(dir, _): (&str, _)| {
            let folder = format!("{dir}/skills/{name}");
            Some((self.in_repo(name, &format!("{folder}/SKILL.md"))?, Some(folder.into())))
        };
        let at_home = |(dir, moved): (&str, Option<&'static str>)| {
            let moved = moved.and_then(|name| self.environment.path(name)).map(Path::to_owned);
            let dir = moved.or_else(|| Some(self.environment.path("HOME")?.join(dir)))?;
            let folder = dir.join("skills").join(name);
            Some((on_disk(name, &folder.join("SKILL.md"))?, Some(folder)))
        };
        own.map(|source| (source, None))
            .or_else(|| AGENTS_DIRS.into_iter().find_map(in_repo))
            .or_else(|| AGENTS_DIRS.into_iter().find_map(at_home))
    }
}

/// The front matter, which may be empty, and the rest.
fn split(text: &str) -> (&str, &str) {
    let mut lines = text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((*end - line.len(), *end, line.trim()))
    });
    let opening = lines.find(|(.., line)| !line.is_empty()).filter(|(.., line)| *line == "---");
    let closing = lines.find(|(.., line)| *line == "---");
    match opening.zip(closing) {
        Some(((start, ..), (end, body, _))) => (&text[start..end], &text[body..]),
        None => ("", text),
    }
}

/// The skill's own variables, each with its default if it has one.
fn declared(
    source: &FlowOrSkillFile,
    front: &str,
) -> Result<Vec<(String, Option<String>)>, ConfigError> {
    let at = |line| Location { file: source.file.clone(), line: Some(line) };
    // People write a description as prose, colons and all, and it is only for them.
    let is_prose = |line: &str| line.starts_with("description:") && line.matches(": ").count() > 1;
    let relevant = front.lines().map(|line| if is_prose(line) { "" } else { line });
    let front = relevant.collect::<Vec<_>>().join("\n");
    // An alias can stand for more text than there is memory, and a skill has no use for one.
    if Scanner::new(front.chars()).any(|token| matches!(token.1, TokenType::Alias(_))) {
        return Err(at(1).fault("the front matter has an alias".to_owned(), "write the value out"));
    }
    let documents = YamlLoader::load_from_str(&front).map_err(|error| {
        let problem = format!("the front matter is not YAML: {}", error.info());
        at(error.marker().line()).fault(problem, "put text that holds a colon in quotes")
    })?;
    let scalar = |value: &Yaml| match value {
        Yaml::String(text) | Yaml::Real(text) => Some(Some(text.clone())),
        Yaml::Integer(number) => Some(Some(number.to_string())),
        Yaml::Boolean(truth) => Some(Some(truth.to_string())),
        Yaml::Null => Some(None),
        _ => None,
    };
    let variables = match documents.first().map(|front| &front["variables"]) {
        None | Some(Yaml::BadValue | Yaml::Null) => Some(Vec::new()),
        Some(Yaml::Hash(pairs)) => {
            pairs.iter().map(|(name, value)| Some((scalar(name)??, scalar(value)?))).collect()
        }
        Some(Yaml::Array(names)) => names.iter().map(|name| Some((scalar(name)??, None))).collect(),
        Some(_) => None,
    };
    variables.ok_or_else(|| {
        let line = front.lines().position(|line| line.starts_with("variables")).unwrap_or(0) + 1;
        let remedy =
            "give each variable a line under it: `  name: default`, or `  name:` if it has none";
        at(line).fault("`variables` cannot have this value".to_owned(), remedy)
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use inspan_core::Environment;

    use super::*;
    use crate::Config;

    #[test]
    fn an_agents_moved_directory_is_searched_even_without_a_home() {
        let dir = tempfile::tempdir().unwrap();
        let folder = dir.path().join("skills/tidy");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("SKILL.md"), "Tidy up.").unwrap();
        let mut environment = Environment::default();
        environment.set("CODEX_HOME", dir.path());

        let config = &Config::default();
        let config_file = &dir.path().join("config.toml");
        let loader = FlowLoader { config, repo: None, config_file, environment: &environment };
        assert_eq!(loader.find_skill("tidy").unwrap().1, Some(folder));
    }
}
