//! Finding flows and skills, and turning them into the [`Flow`] that a task stores.

mod expand_flow;
mod lint;
mod parse;
mod skill;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use inspan_core::flow::Flow;
use inspan_core::permission_grant::{Grant, GrantKind};
use inspan_core::{Environment, text};
use inspan_sys::files;

use crate::{Config, ConfigError, choices, toml_reader};

const FLOWS_DIR: &str = ".inspan/flows";
pub const DEFAULT_FLOW: &str = "code";

const BUILT_IN: [(&str, &str); 5] = [
    ("code", include_str!("built-in/code.toml")),
    ("reviewed", include_str!("built-in/reviewed.toml")),
    ("planned", include_str!("built-in/planned.toml")),
    ("research", include_str!("built-in/research.toml")),
    ("best-of", include_str!("built-in/best-of.toml")),
];

/// How much of a repository's file need be read: enough to see that it is past the limit, in any
/// encoding.
pub const READ_BYTES: u64 = 4 * inspan_core::input_limits::CONFIG_BYTES as u64 + 4;

/// A repository's files, as a commit or a checkout has them. Paths are from its root.
pub trait RepoFiles {
    /// The main checkout, which names the repository.
    fn path(&self) -> &Path;
    fn read(&self, path: &str) -> Result<Option<Vec<u8>>, String>;
    fn list(&self, dir: &str) -> Vec<String>;
}

/// The places where flows and skills are looked for.
pub struct FlowLoader<'a> {
    pub config: &'a Config,
    pub repo: Option<&'a dyn RepoFiles>,
    /// The user's config file. Their `flows` and `skills` are beside it.
    pub config_file: &'a Path,
    /// Says where the user's agents keep their skills.
    pub environment: &'a Environment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileOrigin {
    Repository,
    User,
    BuiltIn,
}

/// A flow's file, or a skill's.
#[derive(Clone, Debug)]
pub struct FlowOrSkillFile {
    pub name: String,
    pub owner: FileOrigin,
    /// What to call it in an error.
    pub file: String,
    pub text: String,
}

/// A flow with the flows that it names written out.
#[derive(Clone, Debug)]
pub struct ExpandedFlow {
    pub flow: Flow,
    pub description: Option<String>,
    pub includes: BTreeSet<String>,
    /// Why it cannot be a task's whole flow. It may still be valid as a part of another.
    pub shortfalls: Vec<ConfigError>,
}

impl FlowLoader<'_> {
    /// Every flow that has a name here, the built-in ones first.
    pub fn names(&self) -> Vec<String> {
        let users = files::children(&self.beside_config("flows"));
        let users = users.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
        let files = self.repo.into_iter().flat_map(|repo| repo.list(FLOWS_DIR)).chain(users);
        let found = files.filter_map(|file| file.strip_suffix(".toml").map(str::to_owned));
        let mut found: BTreeSet<String> = found.filter(|name| !name.starts_with('.')).collect();
        found.retain(|name| BUILT_IN.iter().all(|(built_in, _)| built_in != name));
        BUILT_IN.iter().map(|(name, _)| (*name).to_owned()).chain(found).collect()
    }

    /// The repository's, else the user's, else the built-in one.
    pub fn source(&self, name: &str) -> Result<FlowOrSkillFile, ConfigError> {
        if !is_name(name) {
            return Err(self.no_such_flow(name));
        }
        let users = || on_disk(name, &self.beside_config("flows").join(format!("{name}.toml")));
        let built_in =
            BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, text)| FlowOrSkillFile {
                name: name.to_owned(),
                owner: FileOrigin::BuiltIn,
                file: format!("the built-in flow {name}"),
                text: (*text).to_owned(),
            });
        let found = self.own_flow(name).or_else(users).or(built_in.map(Ok));
        found.unwrap_or_else(|| Err(self.no_such_flow(name)))
    }

    fn no_such_flow(&self, name: &str) -> ConfigError {
        let remedy = if is_name(name) {
            let names = self.names();
            let names = names.iter().map(String::as_str).filter(|name| is_name(name));
            let choices = choices(name, names);
            format!("choose one of: {choices}; a repository's own must be committed to the base")
        } else {
            NAME_RULE.to_owned()
        };
        let problem = format!("there is no flow `{}`", text::subject(name));
        ConfigError { file: String::new(), line: None, problem, remedy }
    }

    /// A flow that a task can go through, or the first thing that is wrong with it.
    pub fn load(&self, name: &str) -> Result<Flow, ConfigError> {
        let expanded = self.expand(&self.source(name)?).map_err(|mut errors| errors.remove(0))?;
        expanded.shortfalls.into_iter().next().map_or(Ok(expanded.flow), Err)
    }

    /// The grants that the repository's own flows need.
    pub fn own_flows(&self) -> Result<Vec<Grant>, ConfigError> {
        let names = self.names().into_iter().filter(|name| is_name(name));
        let own = names.filter_map(|name| self.own_flow(&name));
        own.filter_map(|source| source.map(|source| self.grant(&source)).transpose()).collect()
    }

    fn own_flow(&self, name: &str) -> Option<Result<FlowOrSkillFile, ConfigError>> {
        self.in_repo(name, &format!("{FLOWS_DIR}/{name}.toml"))
    }

    fn grant(&self, source: &FlowOrSkillFile) -> Option<Grant> {
        if source.owner != FileOrigin::Repository {
            return None;
        }
        let repo = self.repo?.path().to_owned();
        let text = format!("{}\n{}", source.name, source.text.trim_end());
        Some(Grant { repo, kind: GrantKind::Flow, text })
    }

    fn beside_config(&self, name: &str) -> PathBuf {
        self.config_file.with_file_name(name)
    }

    fn in_repo(&self, name: &str, path: &str) -> Option<Result<FlowOrSkillFile, ConfigError>> {
        let repo = self.repo?;
        let file = repo.path().join(path).display().to_string();
        let text = match repo.read(path).transpose()? {
            Ok(bytes) => toml_reader::read(&file, &bytes[..]),
            Err(problem) => Err(ConfigError::unreadable(&file, problem)),
        };
        Some(text.map(|text| FlowOrSkillFile {
            name: name.to_owned(),
            owner: FileOrigin::Repository,
            file,
            text,
        }))
    }
}

impl FlowOrSkillFile {
    /// A flow's file that is in none of the usual places.
    pub fn at(path: &Path) -> Result<Self, ConfigError> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let missing = || {
            Err(ConfigError::unreadable(
                &path.display().to_string(),
                "there is no such file".to_owned(),
            ))
        };
        on_disk(&name, path).unwrap_or_else(missing)
    }
}

impl FileOrigin {
    pub fn word(self) -> &'static str {
        match self {
            Self::Repository => "repository",
            Self::User => "user",
            Self::BuiltIn => "built-in",
        }
    }
}

const NAME_RULE: &str = "use up to 64 letters, digits, `-` and `_` for a name";

/// Names become parts of paths, and words that an agent must repeat.
fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.chars().count()) && name.chars().all(is_name_char)
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || c == '-' || c == '_'
}

fn on_disk(name: &str, path: &Path) -> Option<Result<FlowOrSkillFile, ConfigError>> {
    let file = path.display().to_string();
    let text = path.exists().then(|| Config::read(path))?;
    Some(text.map(|text| FlowOrSkillFile {
        name: name.to_owned(),
        owner: FileOrigin::User,
        file,
        text,
    }))
}
