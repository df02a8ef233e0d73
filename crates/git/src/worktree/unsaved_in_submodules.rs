//! Finding the work in a worktree's submodules that exists nowhere else.
//!
//! A commit exists elsewhere if a remote branch has it, if one of the user's clones has it, or if it
//! was published when inspan fetched it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use inspan_core::CommitId;
use inspan_sys::{IoContext, files};

use crate::Result;
use crate::command::Git;
use crate::worktree::Worktree;
use crate::worktree::own_submodule_clones::git_dirs;
use crate::worktree::submodule::Submodule;

/// In a clone: the published commits, one a line. Its remote branches do not tell, because a link
/// may be to a commit on no branch, and because a fetch from another origin replaces them.
const PUBLISHED: &str = "inspan-published";

/// Paths are absolute.
pub(super) enum UnsavedWork {
    Files {
        checkout: PathBuf,
    },
    Commit {
        checkout: PathBuf,
        commit: CommitId,
    },
    /// A clone stays when its submodule is removed.
    CommitInRemoved {
        clone: PathBuf,
        commit: CommitId,
    },
}

pub(super) fn record_published(clone: &Path, commits: &[CommitId]) -> Result<()> {
    let path = clone.join(PUBLISHED);
    Ok(files::append(&path)?.write_all(lines(commits).as_bytes()).at("write", &path)?)
}

fn lines(commits: &[CommitId]) -> String {
    commits.iter().map(|commit| format!("{commit}\n")).collect()
}

/// The user's clones of the submodule at `path`. There are none if `.gitmodules` does not declare it.
fn users_clones(submodules: &[Submodule], path: &Path, users: &[PathBuf]) -> Vec<PathBuf> {
    let declared = submodules.iter().find(|submodule| submodule.path == path);
    declared.map(|submodule| submodule.clones_in(users)).unwrap_or_default()
}

/// The commits that HEAD was at before a checkout, given its reflog's commits and messages, newest
/// first. Work in a submodule is usually on no branch, so nothing else may hold them. A commit that was
/// amended or rebased is not among them.
pub(super) fn left_by_checkouts(reflog: &[(CommitId, String)]) -> impl Iterator<Item = &CommitId> {
    let pairs = reflog.iter().zip(reflog.iter().skip(1));
    pairs.filter(|((_, message), _)| message.starts_with("checkout:")).map(|(_, (left, _))| left)
}

impl Worktree {
    /// Call this only if it has no foreign repositories, as it enters each.
    pub(super) fn unsaved_in_submodules(&self) -> Result<Option<UnsavedWork>> {
        self.repo.git.unsaved_below(self.path(), &self.entry, &self.repo.users_git_dirs())
    }

    /// Where the work links to a commit that exists only in this worktree. Landed, such a link
    /// would break everyone's `git submodule update`.
    pub(crate) fn dangling_links(&self, base: &CommitId) -> Result<Vec<PathBuf>> {
        let git = &self.repo.git;
        let mut dangling = Vec::new();
        for change in self.repo.changes(base, &self.tree.head)? {
            let inner = self.path().join(&change.path);
            if let Some(commit) = change.link.filter(|_| inner.join(".git").exists()) {
                let submodules = git.submodules(self.path())?;
                let users = users_clones(&submodules, &change.path, &self.repo.users_git_dirs());
                let clone = git.git_dir_of(&inner)?;
                if git.only_in(&clone, &[commit], &users)?.is_some() {
                    dangling.push(change.path);
                }
            }
        }
        Ok(dangling)
    }
}

impl Git {
    /// `git_dir` is that of the checkout `dir`, and `users` are those of the user's checkouts of it.
    fn unsaved_below(
        &self,
        dir: &Path,
        git_dir: &Path,
        users: &[PathBuf],
    ) -> Result<Option<UnsavedWork>> {
        let submodules = self.submodules(dir)?;
        let mut linked_clones = Vec::from_iter(submodules.iter().map(|own| own.clone_in(git_dir)));
        for path in self.gitlinks(dir)? {
            let checkout = dir.join(&path);
            if !checkout.join(".git").exists() {
                continue;
            }
            if !self.status(&checkout, "-unormal")?.is_clean() {
                return Ok(Some(UnsavedWork::Files { checkout }));
            }
            let users = users_clones(&submodules, &path, users);
            let clone = self.git_dir_of(&checkout)?;
            if let Some(commit) = self.unsaved_commit(&clone, &users)? {
                return Ok(Some(UnsavedWork::Commit { checkout, commit }));
            }
            if let Some(unsaved) = self.unsaved_below(&checkout, &clone, &users)? {
                return Ok(Some(unsaved));
            }
            linked_clones.push(clone);
        }
        let mut removed = git_dirs(&git_dir.join("modules"));
        removed.retain(|clone| !linked_clones.iter().any(|linked| clone.starts_with(linked)));
        for clone in removed {
            let below = clone.strip_prefix(git_dir).unwrap_or(&clone);
            let users = users.iter().map(|dir| dir.join(below)).filter(|dir| dir.is_dir());
            if let Some(commit) = self.unsaved_commit(&clone, &Vec::from_iter(users))? {
                return Ok(Some(UnsavedWork::CommitInRemoved { clone, commit }));
            }
        }
        Ok(None)
    }

    fn git_dir_of(&self, checkout: &Path) -> Result<PathBuf> {
        Ok(self.at(checkout, "rev-parse --absolute-git-dir").text()?.into())
    }

    fn unsaved_commit(&self, clone: &Path, users: &[PathBuf]) -> Result<Option<CommitId>> {
        // A clone arrives with the tags of its source, which no remote branch need reach.
        let refs = self.in_clone(clone, &[], "rev-list --no-walk --exclude=refs/tags/* --all");
        let mut tips = refs.ids()?;
        let log = self.in_clone(clone, &[], "log --walk-reflogs --ignore-missing");
        let log = log.args(["--format=%H %gs", "HEAD", "--"]).text()?;
        let entries = log.lines().filter_map(|line| line.split_once(' '));
        let reflog = Vec::from_iter(entries.map(|(id, why)| (CommitId(id.into()), why.into())));
        tips.extend(left_by_checkouts(&reflog).cloned());
        self.only_in(clone, &tips, users)
    }

    /// The newest commit that `tips` reach and that exists only in `clone`.
    fn only_in(
        &self,
        clone: &Path,
        tips: &[CommitId],
        users: &[PathBuf],
    ) -> Result<Option<CommitId>> {
        let published = fs::read_to_string(clone.join(PUBLISHED)).unwrap_or_default();
        let excluded: String = published.lines().map(|id| format!("^{id}\n")).collect();
        let listing =
            self.in_clone(clone, &[], "rev-list --ignore-missing --stdin --not --remotes");
        let mut commits = listing.input(lines(tips) + &excluded).ids()?;
        for users_clone in users {
            if commits.is_empty() {
                break;
            }
            let found = self.in_clone(users_clone, &[], "cat-file --batch-check");
            let found = found.input(lines(&commits)).text()?;
            let missing = found.lines().filter_map(|line| line.strip_suffix(" missing"));
            commits = missing.map(|id| CommitId(id.to_owned())).collect();
        }
        Ok(commits.into_iter().next())
    }
}
