//! Clients for forges and trackers. Every call blocks, and every write can be repeated.

mod address;
mod checks;
mod comments;
mod http;
mod issues;
mod linear;
mod merge;
mod pulls;

use std::sync::Arc;

use inspan_core::{ForgeKind, Issue, IssueFilter, Refusal, Tiding};

pub use self::address::Address;
pub use self::http::Http;
pub use self::linear::Linear;
pub use self::pulls::Proposal;

/// A repository on a forge.
#[derive(Clone)]
pub struct Project {
    pub kind: ForgeKind,
    pub http: Arc<Http>,
    pub address: Address,
}

/// An open issue.
#[derive(Clone, Debug)]
pub struct Story {
    pub issue: Issue,
    pub title: String,
    pub body: String,
}

/// Where issues are kept. They are named as [`Issue::name`] has it.
pub trait Tracker {
    /// `None` if it is closed.
    fn story(&self, name: &str) -> Result<Option<Story>>;
    /// The open ones, oldest first.
    fn stories(&self, filter: &IssueFilter) -> Result<Vec<Story>>;
    /// The open issues that block it.
    fn blockers(&self, name: &str) -> Result<Vec<Issue>>;
    fn tell(&self, name: &str, tiding: &Tiding) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ForgeError {
    /// An outage, a rate limit or an answer that cannot be read.
    #[error("{0}")]
    Passing(String),
    #[error("{message}")]
    Refused { status: u16, message: String },
}

pub type Result<T> = std::result::Result<T, ForgeError>;

impl ForgeError {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Passing(_) => None,
            Self::Refused { status, .. } => Some(*status),
        }
    }
}

impl From<ForgeError> for Refusal {
    fn from(error: ForgeError) -> Self {
        match error.status() {
            None => Self::failure(error.to_string(), "try again later"),
            Some(404) => {
                Self::bad_input(error.to_string(), "check the name, and that the token can see it")
            }
            Some(_) => Self::failure(error.to_string(), "check the token, and what it may do"),
        }
    }
}

impl Project {
    fn is_github(&self) -> bool {
        self.kind == ForgeKind::GitHub
    }

    /// A route below the repository's own.
    fn route(&self, rest: impl std::fmt::Display) -> String {
        format!("/repos/{}/{}/{rest}", self.address.owner, self.address.name)
    }

    /// All of a list. `within` names the field that holds it, if the answer is not itself the list.
    fn list<T: serde::de::DeserializeOwned>(
        &self,
        rest: &str,
        within: Option<&str>,
    ) -> Result<Vec<T>> {
        let (name, size) = if self.is_github() { ("per_page", 100) } else { ("limit", 50) };
        let joint = if rest.contains('?') { '&' } else { '?' };
        self.http.pages(&self.route(format_args!("{rest}{joint}{name}={size}")), size, within)
    }
}

fn query(pairs: &[(&str, &str)]) -> String {
    serde_urlencoded::to_string(pairs).unwrap_or_default()
}

/// For a route that an older server lacks, or that a token may not use.
fn optional<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if matches!(error.status(), Some(403 | 404 | 410)) => Ok(None),
        answer => answer.map(Some),
    }
}
