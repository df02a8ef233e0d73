//! Fast-forwarding a user's checkout without touching anything of theirs.
//!
//! `merge --ff-only` will not do: it is no compare-and-swap, it undoes an unstaged deletion, and
//! what it leaves after a kill cannot always be repeated.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use inspan_core::landing::{BaseBranchUpdate, LandingObstacle};
use inspan_core::{CommitId, text};
use inspan_sys::{IoContext, faults, files};

use crate::Result;
use crate::command::{Command, shown};
use crate::repo::diff::ChangedPath;
use crate::repo::lock_file::{LockFile, foreign_lock};
use crate::worktree::Worktree;
use crate::worktree::commit::OPERATIONS;
use crate::worktree::index::copy_index;

const LOCKS: [&str; 2] = ["index.lock", "HEAD.lock"];

pub(crate) struct BaseCheckout<'a> {
    task: &'a Worktree,
    path: PathBuf,
    git_dir: PathBuf,
    locks: Vec<LockFile>,
    /// Set once this try has begun to write a checkout that was whole.
    undo: Option<CheckoutUndo>,
}

struct CheckoutUndo {
    /// Every path that the landing writes.
    paths: Vec<PathBuf>,
    /// Those of them that were files before.
    files: Vec<PathBuf>,
}

impl<'a> BaseCheckout<'a> {
    pub(crate) fn open(task: &'a Worktree, path: PathBuf) -> Result<Self> {
        let git_dir = task.repo.git.at(&path, "rev-parse --absolute-git-dir").text()?.into();
        Ok(Self { task, path, git_dir, locks: Vec::new(), undo: None })
    }

    /// A command on the copy of the index, which replaces the real one in a single rename.
    fn git(&self, words: &str) -> Command {
        self.task.repo.git.at(&self.path, words).index(&self.own_file("index"))
    }

    fn own_file(&self, what: &str) -> PathBuf {
        self.git_dir.join(format!("inspan-{}.{what}", self.task.token))
    }

    /// Whether an earlier try had begun to write files here.
    fn is_half_written(&self) -> bool {
        self.own_file("writing").exists()
    }

    pub(crate) fn forget_writing(&self) -> Result<()> {
        Ok(files::remove(&self.own_file("writing"))?)
    }

    /// Removes the locks that an earlier try has left, and no others.
    pub(crate) fn clear_own_locks(&self) -> Result<()> {
        for name in LOCKS.into_iter().filter(|name| self.git_dir.join(name).exists()) {
            LockFile::take(&self.git_dir.join(name), &self.task.token.0)?;
        }
        Ok(())
    }

    /// Takes git's locks, and makes sure that writing can harm nothing.
    pub(crate) fn lock(&mut self, landing: &BaseBranchUpdate) -> Result<Option<LandingObstacle>> {
        for lock in LOCKS.map(|name| self.git_dir.join(name)) {
            match LockFile::take(&lock, &self.task.token.0)? {
                Some(lock) => self.locks.push(lock),
                None => return Ok(Some(foreign_lock(&lock))),
            }
        }
        if self.task.repo.git.branch_at(&self.path)?.as_ref() != Some(&self.task.base) {
            return Ok(Some(LandingObstacle::BaseMoved));
        }
        if let Some(obstacle) = self.obstacle(landing)? {
            return Ok(Some(obstacle));
        }
        copy_index(&self.git_dir.join("index"), &self.own_file("index"))?;
        if self.is_half_written() {
            return Ok(None);
        }
        self.git("update-index -q --unmerged --refresh").maybe()?;
        // It sees edits that `assume-unchanged` hides from the status.
        let trial = self.git("read-tree -n -m -u").args([&landing.from, &landing.to]).output()?;
        Ok((trial.code != Some(0)).then(|| {
            let path = self.path.display();
            let stderr = trial.printed();
            LandingObstacle::Blocked(format!(
                "git cannot update your checkout at {path}.\n{stderr}"
            ))
        }))
    }

    pub(crate) fn obstacle(&self, landing: &BaseBranchUpdate) -> Result<Option<LandingObstacle>> {
        let place = self.path.display();
        let mut operations = OPERATIONS.iter().chain(&[("MERGE_HEAD", "merge")]);
        if let Some((_, name)) = operations.find(|(file, _)| self.git_dir.join(file).exists()) {
            return Ok(Some(LandingObstacle::Busy(format!(
                "It waits for the {name} in {place} to end."
            ))));
        }
        let changes = self.task.repo.changes(&landing.from, &landing.to)?;
        let files = if self.is_half_written() {
            self.neither_old_nor_new(&changes, landing)?
        } else {
            self.overlap(&changes)?
        };
        Ok((!files.is_empty()).then(|| {
            LandingObstacle::Blocked(format!(
                "Landing would overwrite your changes to {} in {place}.\n\
                 Commit, stash or move them; then retry.",
                text::listing(&shown(&files))
            ))
        }))
    }

    /// What the user has at the paths that the landing writes: edits, deletions, and untracked or
    /// ignored files.
    fn overlap(&self, changes: &[ChangedPath]) -> Result<BTreeSet<PathBuf>> {
        let status = self.task.repo.git.status(&self.path, "-uno --ignore-submodules=dirty")?;
        let written: BTreeSet<&Path> = changes.iter().map(|change| change.path.as_ref()).collect();
        let deleted: BTreeSet<&Path> = changes
            .iter()
            .filter(|change| change.is_deleted)
            .map(|change| change.path.as_ref())
            .collect();
        let mut overlap: BTreeSet<PathBuf> = status.changed.into_iter().collect();
        overlap.retain(|path| path.ancestors().any(|parent| written.contains(parent)));

        let mut in_the_way = Vec::new();
        for ChangedPath { path, .. } in changes.iter().filter(|change| change.is_added) {
            let is_file = |parent: &&Path| {
                self.path.join(parent).symlink_metadata().is_ok_and(|found| !found.is_dir())
            };
            match path.ancestors().skip(1).filter(is_file).last() {
                Some(parent) => in_the_way.push(parent.to_owned()),
                None => self.files_under(path.clone(), &mut in_the_way),
            }
        }
        overlap.extend(in_the_way.into_iter().filter(|path| !deleted.contains(path.as_path())));
        Ok(overlap)
    }

    fn files_under(&self, path: PathBuf, found: &mut Vec<PathBuf>) {
        match self.path.join(&path).symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => {
                for child in files::children(&self.path.join(&path)) {
                    self.files_under(path.join(child.file_name().unwrap_or_default()), found);
                }
            }
            Ok(_) => found.push(path),
            Err(_) => {}
        }
    }

    /// A killed write leaves each path old, new, missing or cut short. Anything else is the user's.
    fn neither_old_nor_new(
        &self,
        changes: &[ChangedPath],
        landing: &BaseBranchUpdate,
    ) -> Result<BTreeSet<PathBuf>> {
        let has_content = |change: &&ChangedPath| {
            let found = self.path.join(&change.path).symlink_metadata();
            found.is_ok_and(|found| !found.is_dir() && found.len() > 0)
        };
        let mut suspects: Vec<&ChangedPath> = changes.iter().filter(has_content).collect();
        for (commit, is_old) in [(&landing.from, true), (&landing.to, false)] {
            files::remove(&self.own_file("index.lock"))?;
            self.git("read-tree").arg(commit).run()?;
            self.git("update-index -q --refresh").maybe()?;
            let differing = self.git("diff-files -z --name-only").records()?;
            let lacks =
                |change: &ChangedPath| if is_old { change.is_added } else { change.is_deleted };
            suspects.retain(|change| {
                lacks(change)
                    || differing.contains(&change.path) && !self.is_cut_short(&change.path, commit)
            });
        }
        Ok(suspects.into_iter().map(|change| change.path.clone()).collect())
    }

    /// Whether a file holds just the start of what `commit` has there.
    fn is_cut_short(&self, path: &Path, commit: &CommitId) -> bool {
        let Ok(start) = fs::read(self.path.join(path)) else { return false };
        let mut name = OsString::from(format!("{commit}:"));
        name.push(path);
        let whole = self.git("cat-file --filters").arg(name).bytes_up_to(start.len() as u64);
        whole.is_ok_and(|whole| whole == start)
    }

    /// Puts back what [`BaseCheckout::write`] has changed. The new files go first, so that a full
    /// disk has room for the old ones.
    pub(crate) fn undo(&self) -> Result<()> {
        let Some(CheckoutUndo { paths, files }) = &self.undo else { return Ok(()) };
        for path in paths {
            // It may be gone, or be a directory. Only empty directories are removed.
            let _ = fs::remove_file(self.path.join(path));
            for parent in path.ancestors().skip(1).filter(|parent| *parent != "") {
                let _ = fs::remove_dir(self.path.join(parent));
            }
        }
        let old_index = self.own_file("old-index");
        let index = self.git_dir.join("index");
        if old_index.exists() {
            fs::rename(old_index, &index).at("replace", &index)?;
        }
        self.git("checkout-index --force -z --stdin").index(&index).paths(files).run()?;
        self.forget_writing()
    }

    pub(crate) fn write(&mut self, landing: &BaseBranchUpdate) -> Result<()> {
        let commits = [&landing.from, &landing.to];
        if self.is_half_written() {
            self.git("read-tree -m -i").args(commits).run()?;
            let changes = self.task.repo.changes(&landing.from, &landing.to)?;
            let (deleted, kept): (Vec<_>, Vec<_>) =
                changes.iter().partition(|change| change.is_deleted);
            for path in deleted.iter().map(|change| self.path.join(&change.path)) {
                // It may be gone, or have become a directory.
                let _ = fs::remove_file(path);
            }
            let paths = kept.iter().map(|change| &change.path);
            self.git("checkout-index --force -u -z --stdin").paths(paths).run()?;
        } else {
            copy_index(&self.git_dir.join("index"), &self.own_file("old-index"))?;
            let changes = self.task.repo.changes(&landing.from, &landing.to)?;
            let paths: Vec<PathBuf> = changes.into_iter().map(|change| change.path).collect();
            let is_file = |path: &&PathBuf| {
                self.path.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir())
            };
            self.undo = Some(CheckoutUndo {
                files: paths.iter().filter(is_file).cloned().collect(),
                paths,
            });
            let marker = self.own_file("writing");
            files::append(&marker).and_then(|_| files::sync_parent(&marker))?;
            faults::point("land-before-write");
            self.git("read-tree -m -u").args(commits).run()?;
        }
        faults::point("land-after-write");
        let index = self.git_dir.join("index");
        Ok(fs::rename(self.own_file("index"), &index).at("replace", &index)?)
    }
}

impl Drop for BaseCheckout<'_> {
    fn drop(&mut self) {
        for copy in ["index", "old-index"] {
            let _ = fs::remove_file(self.own_file(copy));
        }
    }
}
