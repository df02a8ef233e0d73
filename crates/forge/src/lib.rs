//! Clients for forges and issue trackers. Every call blocks, and every write is safe to repeat.
//!
//! To add a forge, write a module that implements [`Forge`] and declares a [`ForgeProvider`]. To add a
//! tracker, implement [`Tracker`] and declare a [`TrackerProvider`]. Then list it below.

mod ci_checks;
mod deploy_risk;
mod detect_and_login;
mod error;
mod forge;
mod gitea;
mod github;
mod github_gitea_common;
mod gitlab;
mod http_client;
mod jira;
mod linear;
mod providers_and_settings;
mod repo_url;
mod tracker;
mod trusted_comments;
mod watch_filter;

pub use self::deploy_risk::{Workflow, deploying_workflows, pull_request_workflows};
pub use self::detect_and_login::{DetectedForge, ForgesAndTrackers, detect};
pub use self::error::{ForgeError, Result};
pub use self::forge::{Forge, NewPull, TrackedPull};
pub use self::http_client::ApiClientCache;
pub use self::providers_and_settings::{
    ForgeAndTrackerSettings, ForgeProvider, ForgeSettings, JiraSettings, TrackerProvider,
};
pub use self::tracker::{OpenIssue, Tracker};
pub use self::watch_filter::{complete_filter, describe_filter};

/// List a fork after its parent: it answers the parent's probe too, and the last match wins.
pub const FORGES: &[ForgeProvider] =
    &[gitlab::GITLAB, github::GITHUB, gitea::GITEA, gitea::FORGEJO];

/// The trackers that are not part of a forge. Of two that are set up, the first gets `ENG-123`.
pub const TRACKERS: &[TrackerProvider] = &[linear::LINEAR, jira::JIRA];
