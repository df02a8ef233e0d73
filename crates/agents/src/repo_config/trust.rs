//! Which parts of a repository's agent settings are trusted, and the notices about the rest.

use inspan_core::text;
use sha2::{Digest, Sha256};

use super::RepoAgentSettings;

/// Collects the settings that were left out of a run.
#[derive(Default)]
pub(crate) struct LeftOutSettings {
    /// The texts of the missing grants.
    missing: Vec<String>,
    /// Settings that cannot be used even when trusted.
    unsupported: Vec<String>,
}

/// The contents may hold a secret, so a grant has only their digest.
fn grant(name: &str, contents: &str) -> String {
    let digest: String =
        Sha256::digest(contents).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}\n{digest}", text::one_line(name))
}

/// The name of the setting that a grant covers.
pub fn grant_name(grant: &str) -> &str {
    grant.lines().next().unwrap_or_default()
}

impl LeftOutSettings {
    pub(crate) fn allows(
        &mut self,
        project: &RepoAgentSettings,
        name: &str,
        contents: &str,
    ) -> bool {
        let grant = grant(name, contents);
        let is_trusted = project.trusted.contains(&grant);
        if !is_trusted {
            self.missing.push(grant);
        }
        is_trusted
    }

    pub(crate) fn note_unsupported(&mut self, name: impl Into<String>) {
        self.unsupported.push(name.into());
    }

    pub(crate) fn into_missing(self) -> Vec<String> {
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
        if !self.unsupported.is_empty() {
            notices.push(format!("Not used under inspan: {}.", self.unsupported.join(", ")));
        }
        notices
    }
}
