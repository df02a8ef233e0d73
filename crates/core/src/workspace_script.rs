//! Shell commands that inspan runs in a workspace (checks, setup and teardown), and how they end.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::text;

/// A shell command that inspan runs in a workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    pub command: String,
    /// The repository in whose worktree it runs; otherwise it runs where the agent does.
    pub repo: Option<usize>,
    pub timeout: Duration,
    /// Whether inspan derived the command from the repository's manifests.
    pub is_detected: bool,
}

impl Script {
    /// A line for people. A detected setup is long, and names its tools in a comment at its top.
    pub fn summary(&self) -> &str {
        let comment = self.command.lines().next().and_then(|line| line.strip_prefix("# "));
        match comment {
            Some(comment) if self.is_detected => comment,
            _ => &self.command,
        }
    }

    /// The program that the shell did not find, if the command line itself names it. Paths are
    /// ignored, because the work may be meant to add that file.
    pub fn missing_program(&self, exit: &Exit, output: &str) -> Option<String> {
        if *exit != Exit::NOT_FOUND {
            return None;
        }
        let last_line = output.lines().last()?;
        let (rest, complaint) = last_line.rsplit_once(": ")?;
        let program = rest.rsplit(' ').next()?;
        let is_named = self.command.split([' ', ';', '&', '|']).any(|word| word == program);
        (complaint.ends_with("not found") && is_named && !program.contains('/'))
            .then(|| program.to_owned())
    }

    pub(crate) fn subject(&self) -> String {
        text::subject(self.summary())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", content = "with", rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// The host was told to stop it.
    Stopped,
    TimedOut,
    Stalled,
    OverBudget,
    /// It could not be spawned.
    Unstartable(String),
    /// The directory that it should start in is gone.
    NoDirectory,
}

impl Exit {
    /// How a shell ends when it cannot find a program.
    pub const NOT_FOUND: Self = Self::Code(127);

    /// Completes "it …".
    pub fn describe(&self) -> String {
        match self {
            Self::Code(code) => format!("exited with status {code}"),
            Self::Signal(signal) => format!("was killed by signal {signal}"),
            Self::Stopped => "was stopped".to_owned(),
            Self::TimedOut => "ran out of time".to_owned(),
            Self::Stalled => "was silent for too long".to_owned(),
            Self::OverBudget => "was stopped at its budget".to_owned(),
            Self::Unstartable(why) => format!("could not start: {why}"),
            Self::NoDirectory => "could not start, as its worktree is gone".to_owned(),
        }
    }
}
