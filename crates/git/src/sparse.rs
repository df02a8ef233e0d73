//! Giving a worktree the sparse patterns and the per-worktree config of the user's checkout, as
//! `git worktree add` does.

use std::fs;
use std::path::{Path, PathBuf};

use inspan_sys::{At, digest};

use crate::{Repo, Result, Worktree};

const CONFIG: &str = "config.worktree";
const FILES: [&str; 2] = [CONFIG, "info/sparse-checkout"];
/// In a worktree's entry: a digest of the files that it was given.
const GIVEN: &str = "inspan-checkout";

impl Repo {
    /// New worktrees are to take after the checkout that `dir` is in.
    pub fn seen_from(mut self, dir: &Path) -> Self {
        let has_files = |git_dir: &Path| FILES.iter().any(|name| git_dir.join(name).is_file());
        let link = dir.ancestors().map(|dir| dir.join(".git")).find(|link| link.exists());
        self.added_from = link.and_then(|link| linked_git_dir(&link)).filter(|git_dir| {
            git_dir.starts_with(self.git_dir.join("worktrees"))
                && (has_files(git_dir) || has_files(&self.git_dir))
        });
        self
    }

    fn checkout_files(&self) -> Vec<(&'static str, Vec<u8>)> {
        let git_dir = self.added_from.as_ref().filter(|dir| dir.is_dir()).unwrap_or(&self.git_dir);
        let read = |name| Some((name, fs::read(git_dir.join(name)).ok()?));
        FILES.into_iter().filter_map(read).collect()
    }

    /// Changes with what a new worktree would be given. Empty if that is nothing.
    pub fn checkout_digest(&self) -> String {
        digest_of(&self.checkout_files())
    }

    pub(crate) fn copy_checkout_files(&self, entry: &Path) -> Result<()> {
        let files = self.checkout_files();
        if files.is_empty() {
            return Ok(());
        }
        fs::create_dir_all(entry.join("info")).at("write in", entry)?;
        for (name, contents) in &files {
            fs::write(entry.join(name), contents).at("write in", entry)?;
        }
        // These two say where the user's checkout is.
        for key in ["core.worktree", "core.bare"] {
            let config =
                |words| self.git("config --file").arg(entry.join(CONFIG)).args([words, key]);
            if config("--get").maybe()?.is_some() {
                config("--unset-all").run()?;
            }
        }
        Ok(fs::write(entry.join(GIVEN), digest_of(&files)).at("write in", entry)?)
    }
}

impl Worktree {
    /// Whether it has the patterns and the config that a new one would get.
    pub(crate) fn takes_after_checkout(&self) -> bool {
        let given = fs::read_to_string(self.admin.join(GIVEN)).unwrap_or_default();
        given == self.repo.checkout_digest()
    }
}

fn digest_of(files: &[(&str, Vec<u8>)]) -> String {
    files.iter().map(|(_, contents)| digest(contents)).collect()
}

fn linked_git_dir(link: &Path) -> Option<PathBuf> {
    let text = fs::read_to_string(link).ok()?;
    link.parent()?.join(text.strip_prefix("gitdir: ")?.trim_end()).canonicalize().ok()
}
