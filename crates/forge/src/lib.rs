//! Clients for forges and issue trackers. Every call blocks, and every write is safe to repeat.
//!
//! To add a forge, write a module that implements [`Forge`] and declares a [`ForgeKind`]. To add a
//! tracker, implement [`Tracker`] and declare a `TrackerKind`. Then list the kind below.

mod address;
mod api;
mod checks;
mod comments;
mod deploy_risk;
mod error;
mod forge;
mod gitea;
mod github;
mod gitlab;
mod jira;
mod kind;
mod linear;
mod rest;
mod services;
mod tracker;

pub use self::api::ApiCache;
pub use self::deploy_risk::{Workflow, deploying_workflows, pull_request_workflows};
pub use self::error::{ForgeError, Result};
pub use self::forge::{Forge, KnownPull, NewPull};
use self::kind::TrackerKind;
pub use self::kind::{ForgeKind, ForgeSettings, JiraSettings, Settings};
pub use self::services::{DetectedForge, Services, detect};
pub use self::tracker::{OpenIssue, Tracker};

/// List a fork after its parent: it answers the parent's probe too, and the last match wins.
pub const FORGES: &[ForgeKind] = &[gitlab::GITLAB, github::GITHUB, gitea::GITEA, gitea::FORGEJO];

/// The trackers that are not part of a forge. Of two that are set up, the first gets `ENG-123`.
const TRACKERS: &[TrackerKind] = &[linear::LINEAR, jira::JIRA];
