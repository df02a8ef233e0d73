//! Making a worktree behave like the checkout that its task was added from. It gets that checkout's
//! sparse patterns and per-worktree config, as with `git worktree add`, and its git-crypt keys.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use inspan_sys::{IoContext, digest, files};

use crate::Result;
use crate::command::Command;
use crate::find_worktree_entry::is_inspans;
use crate::find_worktree_entry::linked_git_dir;
use crate::repo::Repo;

const CONFIG: &str = "config.worktree";
const FILES: [&str; 2] = [CONFIG, "info/sparse-checkout"];
/// git-crypt looks for this directory in each worktree's own git directory.
pub(crate) const CRYPT_KEYS: &str = "git-crypt";
/// In a worktree's entry: a digest of the files that it was given.
const GIVEN: &str = "inspan-checkout";

/// The user's checkouts in which to look for ignored files such as hooks, best first: the linked
/// worktree that the task was added from, and the main checkout. A bare repository has no main
/// checkout, so its linked worktrees stand in.
pub(crate) fn users_checkouts(
    main: &Path,
    git_dir: &Path,
    added_from: Option<&Path>,
) -> Vec<PathBuf> {
    let mut checkouts = Vec::from_iter(added_from.and_then(checkout_of));
    if main != git_dir {
        checkouts.push(main.to_owned());
    } else if checkouts.is_empty() {
        let entries = files::children(&git_dir.join("worktrees"));
        checkouts
            .extend(entries.filter(|entry| !is_inspans(entry)).filter_map(|e| checkout_of(&e)));
        checkouts.sort();
    }
    checkouts
}

fn checkout_of(entry: &Path) -> Option<PathBuf> {
    let link = fs::read_to_string(entry.join("gitdir")).ok()?;
    entry.join(link.trim_end()).canonicalize().ok()?.parent().map(Path::to_owned)
}

impl Repo {
    /// New worktrees are to take after the checkout that `dir` is in, unless that is a task's.
    pub fn seen_from(mut self, dir: &Path) -> Self {
        let link = dir.ancestors().map(|dir| dir.join(".git")).find(|link| link.exists());
        self.added_from = link.and_then(|link| linked_git_dir(&link)).filter(|entry| {
            entry.exists()
                && entry.starts_with(self.git_dir.join("worktrees"))
                && !is_inspans(entry)
        });
        self
    }

    pub(crate) fn users_checkouts(&self) -> Vec<PathBuf> {
        users_checkouts(&self.path, &self.git_dir, self.added_from.as_deref())
    }

    /// Where the user's own `git commit` would run.
    pub(crate) fn users_checkout(&self) -> PathBuf {
        self.added_from.as_deref().and_then(checkout_of).unwrap_or_else(|| self.path.clone())
    }

    /// Runs git there, so that it has the identity and the signing key that the user has.
    pub(crate) fn git_as_user(&self, words: &str) -> Command {
        self.git.at(&self.users_checkout(), words)
    }

    /// That of the linked worktree that the task was added from, if any, and then the main one. Each may
    /// have git-crypt keys and clones of submodules.
    pub(crate) fn users_git_dirs(&self) -> Vec<PathBuf> {
        self.added_from.iter().chain([&self.git_dir]).cloned().collect()
    }

    pub(crate) fn link_crypt_keys(&self, entry: &Path) -> Result<()> {
        let mut places = self.users_git_dirs().into_iter().map(|dir| dir.join(CRYPT_KEYS));
        let Some(keys) = places.find(|keys| keys.join("keys").is_dir()) else { return Ok(()) };
        Ok(symlink(keys, entry.join(CRYPT_KEYS)).at("write in", entry)?)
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

    /// Whether the worktree of `entry` has the patterns and the config that a new one would get.
    pub(crate) fn matches_checkout(&self, entry: &Path) -> bool {
        let given = fs::read_to_string(entry.join(GIVEN)).unwrap_or_default();
        given == self.checkout_digest()
    }
}

fn digest_of(files: &[(&str, Vec<u8>)]) -> String {
    files.iter().map(|(_, contents)| digest(contents)).collect()
}
