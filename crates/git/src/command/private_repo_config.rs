//! The config of a private repository.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use inspan_sys::files;

use crate::Result;
use crate::command::Git;

const HUSKY: &str = ".husky/_";

/// Keys that describe the real repository's layout, or that may hold a login.
const LEFT_OUT: [&str; 9] = [
    "core.bare",
    "core.worktree",
    "credential.",
    "extensions.refstorage",
    "extensions.relativeworktrees",
    "extensions.worktreeconfig",
    "include.",
    "includeif.",
    "lfs.storage",
];

/// Keys that decide how a commit is made.
const COMMIT_KEYS: [&str; 6] =
    ["author.", "commit.", "committer.", "core.hookspath", "gpg.", "user."];

/// Every setting that applies in a worktree, from whichever file. Conditional includes would not
/// match the private repository's path, so the settings are copied and not the files.
pub(crate) struct EffectiveGitConfig(Vec<(String, String)>);

impl EffectiveGitConfig {
    /// Reads the output of `git config --list -z`.
    pub(crate) fn parse(listing: &str) -> Self {
        let pairs = listing.split_terminator('\0').map(|record| {
            let (key, value) = record.split_once('\n').unwrap_or((record, "true"));
            (key.to_owned(), value.to_owned())
        });
        Self(pairs.collect())
    }

    /// An `includeIf` may match the user's checkout and not a task's worktree, as one for the base
    /// branch does. Commits are made as they would be in the checkout.
    pub(crate) fn with_includes_of(mut self, git: &Git, checkout: &Path) -> Result<Self> {
        if self.has_conditions() {
            let users = Self::parse(&git.at(checkout, "config --list -z").text()?);
            self.0.extend(users.0.into_iter().filter(|(key, _)| is_commit_key(key)));
        }
        Ok(self)
    }

    /// What [`EffectiveGitConfig::with_includes_of`] has added, as arguments for `git -c`.
    pub(crate) fn included_settings(&self) -> Vec<OsString> {
        if !self.has_conditions() {
            return Vec::new();
        }
        let settings = self.iter().filter(|(key, _)| is_commit_key(key));
        settings.map(|(key, value)| format!("{key}={value}").into()).collect()
    }

    fn has_conditions(&self) -> bool {
        self.iter().any(|(key, _)| key.starts_with("includeif."))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// husky's install sets this, but a confined setup cannot change the real config. `git_dir` is the
    /// real repository, whose own hooks an agent must not be able to replace.
    pub(crate) fn hooks_path(&self, git_dir: &Path, worktree: &Path) -> Option<&str> {
        let is_sample =
            |hook: PathBuf| hook.extension().is_some_and(|extension| extension == "sample");
        let uses_husky = || {
            worktree.join(HUSKY).is_dir() && files::children(&git_dir.join("hooks")).all(is_sample)
        };
        self.get("core.hookspath").or_else(|| uses_husky().then_some(HUSKY))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The keys and commands of git-crypt's filters. Each of its named keys has a filter.
    pub(crate) fn crypt_filters(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter(|(key, _)| {
            key.starts_with("filter.git-crypt")
                && (key.ends_with(".clean") || key.ends_with(".smudge"))
        })
    }

    /// git has already decrypted what it gives these.
    pub(crate) fn crypt_converters(&self) -> impl Iterator<Item = &str> {
        let keys = self.iter().map(|(key, _)| key);
        keys.filter(|key| key.starts_with("diff.git-crypt") && key.ends_with(".textconv"))
    }

    /// As a file, without logins, and with `overrides` last.
    pub(crate) fn private_file(&self, overrides: &[(&str, &str)]) -> String {
        let kept = self.iter().filter(|(key, _)| {
            let name = key.rsplit('.').next().unwrap_or(key);
            !LEFT_OUT.iter().any(|start| key.starts_with(start))
                && !["proxy", "smtppass"].contains(&name)
                && !inspan_core::secret_detection::is_secret_name(name)
        });
        kept.chain(overrides.iter().copied()).filter_map(entry).collect()
    }
}

fn is_commit_key(key: &str) -> bool {
    COMMIT_KEYS.iter().any(|start| key.starts_with(start))
}

fn entry((key, value): (&str, &str)) -> Option<String> {
    let quoted = |text: &str| {
        let text = inspan_core::secret_detection::without_logins(text);
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    };
    let (heading, name) = key.rsplit_once('.')?;
    let heading = match heading.split_once('.') {
        Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
        None => heading.to_owned(),
    };
    Some(format!("[{heading}]\n\t{name} = {}\n", quoted(value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_and_layout_stay_out_of_the_private_file() {
        let config = EffectiveGitConfig::parse(
            "core.bare\nfalse\0user.name\nA \"B\"\0remote.a.b.url\nhttps://me:pw@example.com/x\0\
             http.https://example.com/.extraheader\nAuthorization: x\0github.token\nx\0core.sparsecheckout\0",
        );
        assert_eq!(
            config.private_file(&[("gc.auto", "0")]),
            "[user]\n\tname = \"A \\\"B\\\"\"\n[remote \"a.b\"]\n\turl = \"https://example.com/x\"\n\
             [core]\n\tsparsecheckout = \"true\"\n[gc]\n\tauto = \"0\"\n"
        );
    }
}
