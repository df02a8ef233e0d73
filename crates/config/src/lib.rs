//! The user's config, a repository's config, and how they combine with a task's flags.

mod agent_profile;
mod edit_file;
mod flows;
mod forge;
#[cfg(test)]
mod generate_docs;
mod global_settings;
mod merge_layers;
mod notify;
mod setting_macros;
mod task_settings;
mod toml_reader;
mod user;
mod value_types;
mod worker_pool;

use std::fmt;

pub use agent_profile::Profile;
pub use edit_file::{ConfigSection, with_setting};
pub use flows::{
    DEFAULT_FLOW, ExpandedFlow, FileOrigin, FlowLoader, FlowOrSkillFile, READ_BYTES, RepoFiles,
};
pub use global_settings::{GlobalSettings, OtlpCollector};
use inspan_core::UserError;
pub use merge_layers::ConfigLayers;
pub use notify::NotifySettings;
pub use task_settings::{REPO_FILE, TaskSettingsLayer, flag_forbidden_to_agents};
pub use user::Config;
pub use value_types::{QuietHours, parse_dollars, parse_duration};
pub use worker_pool::{NomadConstraint, Pool};

/// A fault in a config file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    /// Empty if the fault is that there is no such file.
    pub file: String,
    pub line: Option<usize>,
    pub problem: String,
    pub remedy: String,
}

impl ConfigError {
    fn unreadable(file: &str, problem: String) -> Self {
        Self {
            file: file.to_owned(),
            line: None,
            problem,
            remedy: "make it a readable file".to_owned(),
        }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            _ if self.file.is_empty() => f.write_str(&self.problem),
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.problem),
            None => write!(f, "{}: {}", self.file, self.problem),
        }
    }
}

impl From<ConfigError> for UserError {
    fn from(error: ConfigError) -> Self {
        Self::bad_input(error.to_string(), error.remedy)
    }
}

/// The candidate that `word` was most likely meant to be.
fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distance = |candidate: &&str| strsim::damerau_levenshtein(word, candidate);
    if word.len() >= 100 {
        return None;
    }
    candidates.into_iter().min_by_key(distance)
}

/// All the candidates, with the nearest to `word` first.
fn choices<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let mut candidates: Vec<&str> = candidates.into_iter().collect();
    let likely = nearest(word, candidates.iter().copied());
    candidates.sort_by_key(|candidate| Some(*candidate) != likely);
    candidates.join(", ")
}
