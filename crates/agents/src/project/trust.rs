//! Which parts of a repository's agent settings are trusted, and what is said of the rest.

use inspan_core::text;
use sha2::{Digest, Sha256};

use super::Project;

/// Keeps what had to be left out of a run.
#[derive(Default)]
pub(crate) struct Trust {
    /// The texts of the grants that were lacking.
    missing: Vec<String>,
    /// What no grant would bring in.
    unusable: Vec<String>,
}

/// The contents may hold a secret, so a grant has only their digest.
pub(super) fn grant(name: &str, contents: &str) -> String {
    let digest: String =
        Sha256::digest(contents).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}\n{digest}", text::one_line(name))
}

/// The part that a grant is for.
pub fn grant_name(grant: &str) -> &str {
    grant.lines().next().unwrap_or_default()
}

impl Trust {
    pub(super) fn admits(&mut self, project: &Project, name: &str, contents: &str) -> bool {
        let grant = grant(name, contents);
        let is_trusted = project.trusted.contains(&grant);
        if !is_trusted {
            self.missing.push(grant);
        }
        is_trusted
    }

    pub(super) fn cannot_use(&mut self, name: impl Into<String>) {
        self.unusable.push(name.into());
    }

    pub(super) fn into_missing(self) -> Vec<String> {
        self.missing
    }

    /// For the log.
    pub(crate) fn notices(&self) -> Vec<String> {
        let mut notices = Vec::new();
        if !self.missing.is_empty() {
            let names: Vec<&str> = self.missing.iter().map(|grant| grant_name(grant)).collect();
            notices.push(format!(
                "Left out until trusted: {}. Read them, and run `inspan trust` in the repository.",
                names.join(", ")
            ));
        }
        if !self.unusable.is_empty() {
            notices.push(format!("Not used under inspan: {}.", self.unusable.join(", ")));
        }
        notices
    }
}
