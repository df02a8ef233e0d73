//! The clean directories in which checks run.
//!
//! One has the commits to check and what setup and `copy` add to them, and nothing else. It is used
//! again and again, so before each check whatever has been written there since it was last prepared
//! is removed, and only what is then missing is copied in.

mod agent_ignored_files;
mod copied_files;
mod remove_leftovers;

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use inspan_core::sandbox::SandboxSpec;
use inspan_core::{CommitId, UserError};
use inspan_git::{Repo, Worktree};
use inspan_sys::{IoContext, IoError, Lock, faults, files};
use serde::{Deserialize, Serialize};

pub use self::agent_ignored_files::{describe_changes, written_since};
use self::copied_files::CopiedFiles;
use crate::snapshot::FilesFromSetup;

const STATE_ENDING: &str = ".state";

/// A directory with a worktree for each repository. inspan's own files are beside it, where the
/// check cannot write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckDir {
    pub path: PathBuf,
}

/// What a worktree of a check gets besides its commit.
pub struct ExtraFiles<'a> {
    /// The task's own worktree of the same repository.
    pub task: &'a Worktree,
    pub setup: &'a FilesFromSetup,
    /// The patterns of `copy`. `None` on a machine that does not have the user's checkout.
    pub copy: Option<&'a [String]>,
}

/// Written once a worktree is complete, and removed before it is changed.
#[derive(Serialize, Deserialize)]
struct WorktreeReadyMarker {
    /// No tracked file is older than this.
    created_at: SystemTime,
    /// The directories that files were copied from.
    sources: Vec<PathBuf>,
}

impl CheckDir {
    /// All those in `parent`.
    pub fn all(parent: &Path) -> impl Iterator<Item = Self> + use<> {
        files::children(parent).filter_map(|path| {
            Some(Self { path: path.to_str()?.strip_suffix(STATE_ENDING)?.into() })
        })
    }

    fn state(&self) -> PathBuf {
        files::with_suffix(&self.path, STATE_ENDING)
    }

    /// Where the task's worktree `like` has its counterpart.
    pub fn worktree_path(&self, like: &Path) -> PathBuf {
        self.path.join(like.file_name().unwrap_or_default())
    }

    fn entry(&self, like: &Path) -> PathBuf {
        self.state().join("git").join(like.file_name().unwrap_or_default())
    }

    pub fn worktree(&self, repo: Repo, like: &Path, commit: &CommitId) -> Worktree {
        repo.unlisted_worktree(&self.worktree_path(like), &self.entry(like), commit)
    }

    /// Turns the sandbox of a task's workspace into this directory's. It shares no writable cache
    /// layer with the agent, which could have patched a dependency there.
    pub fn sandbox(&self, mut spec: SandboxSpec) -> SandboxSpec {
        spec.workspace.clone_from(&self.path);
        spec.state = self.state().join("sandbox");
        for repo in &mut spec.repos {
            repo.entry = Some(self.entry(&repo.worktree));
            repo.worktree = self.worktree_path(&repo.worktree);
        }
        spec
    }

    /// Held while it is prepared or removed.
    pub fn lock(&self) -> Result<Lock, IoError> {
        files::private_dir(self.path.parent().unwrap_or(&self.path))?;
        Lock::take(&files::with_suffix(&self.path, ".lock"))
    }

    /// Whether a process holds [`Self::lock`].
    pub fn is_locked(&self) -> Result<bool, IoError> {
        Lock::is_held(&files::with_suffix(&self.path, ".lock"))
    }

    /// Removes it for good, with the file of its lock.
    pub fn discard(&self) -> Result<(), IoError> {
        self.remove()?;
        files::remove(&files::with_suffix(&self.path, ".lock"))
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    pub fn unused_for(&self) -> Duration {
        let prepared = self.state().metadata().and_then(|found| found.modified());
        prepared.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
    }

    pub fn remove(&self) -> Result<(), IoError> {
        files::remove(&self.path)?;
        files::remove(&self.state())
    }

    /// Removes what the last check left outside these worktrees. Call this first.
    pub fn clear_around(&self, worktrees: &[PathBuf]) -> Result<(), IoError> {
        files::private_dir(&self.state())?;
        files::private_dir(&self.path)?;
        files::remove(&self.state().join("sandbox"))?;
        let is_worktree = |path: &PathBuf| worktrees.contains(path) && !path.is_symlink();
        files::children(&self.path)
            .filter(|path| !is_worktree(path))
            .try_for_each(|path| files::remove(&path))
    }

    /// Gives one of its worktrees its commit and the additions, and nothing else.
    pub fn prepare(&self, worktree: &Worktree, additions: &ExtraFiles) -> Result<(), UserError> {
        let name = worktree.root().file_name().unwrap_or_default();
        let record = files::with_suffix(&self.state().join(name), ".json");
        let previous = read_record(&record).filter(|(previous, _)| {
            // Build output that looked newer than the tracked files would be taken for fresh.
            let is_older = additions.setup.taken_at().is_none_or(|time| time < previous.created_at);
            is_older && worktree.is_reusable()
        });
        files::remove(&record)?;
        let updated = previous.and_then(|previous| {
            let update = self.update(worktree, additions, Some(previous));
            update
                .inspect_err(|error| tracing::warn!("a check's worktree is made again: {error}"))
                .ok()
        });
        let new = match updated {
            Some(new) => new,
            None => {
                worktree.delete()?;
                self.update(worktree, additions, None)?
            }
        };
        faults::point("check-before-record");
        write_record(&record, &new).at("write", &record)?;
        // The hook may run the work's code, so what it writes must be newer than the record.
        if worktree.run_post_checkout()? || additions.setup.has_own_files() {
            worktree.record_setup_files()?;
        }
        Ok(())
    }

    /// `previous` is the last preparation's record and its mtime.
    fn update(
        &self,
        worktree: &Worktree,
        additions: &ExtraFiles,
        previous: Option<(WorktreeReadyMarker, SystemTime)>,
    ) -> Result<WorktreeReadyMarker, UserError> {
        let created_at =
            previous.as_ref().map_or_else(SystemTime::now, |(record, _)| record.created_at);
        let layers = CopiedFiles::all(&self.path, worktree, additions, created_at)?;
        let tracked = worktree.open_unlisted()?;
        let kept = match previous {
            Some((record, prepared_at)) => {
                let same = layers.iter().filter(|layer| record.sources.contains(&layer.source));
                remove_leftovers::remove(worktree.root(), prepared_at, &tracked, same)?
            }
            None => HashSet::new(),
        };
        worktree.check_out_unlisted(additions.task)?;
        let sources = layers.iter().map(|layer| layer.source.clone()).collect();
        for layer in layers {
            layer.copy_missing(worktree.root(), &kept)?;
        }
        Ok(WorktreeReadyMarker { created_at, sources })
    }
}

/// Every prepared file is older than the record, and no file that a check writes is.
fn write_record(path: &Path, record: &WorktreeReadyMarker) -> io::Result<()> {
    files::next_timestamp(path.parent().unwrap_or(path))?;
    fs::write(path, serde_json::to_vec(record)?)
}

/// The record, and when it was written.
fn read_record(path: &Path) -> Option<(WorktreeReadyMarker, SystemTime)> {
    let record = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    Some((record, path.metadata().ok()?.modified().ok()?))
}
