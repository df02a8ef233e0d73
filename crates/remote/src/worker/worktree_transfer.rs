//! Both ends of sending a worktree out, and of getting it back.

use std::fs;
use std::path::{Path, PathBuf};

use inspan_core::CommitId;
use inspan_core::workspace::WorktreeRecord;
use inspan_git::{Git, Repo, Worktree};
use inspan_sys::{IoContext, Lock, files};
use serde::{Deserialize, Serialize};

use crate::worker::connection::Result;
use crate::worker::main_process::WorkerService;
use crate::worker::paths::{copy_token, plain};
use crate::worker::{WorkerRequest, WorkerSocket, WorktreeCopy, WorktreeCopySource};

/// A worktree on the daemon's machine, and its copy.
pub struct MirroredWorktree {
    pub repo: Repo,
    pub worktree: Worktree,
    pub copy: WorktreeCopy,
    pub base: String,
    pub base_commit: CommitId,
}

/// A checkpoint as the worker returns it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReturnedCheckpoint {
    pub checkpoint: CommitId,
    /// Notes for the task's log.
    pub remarks: Vec<String>,
    /// The ignored files, which stay on the worker.
    pub ignored: Vec<String>,
}

impl MirroredWorktree {
    /// Makes the copy as the worktree is. Bundles are written in `scratch`.
    pub fn send(
        &self,
        worker_socket: &mut WorkerSocket,
        key: String,
        scratch: &Path,
    ) -> Result<()> {
        let repo = &self.repo;
        let checkpoint = self.worktree.checkpoint()?;
        let origin = WorktreeCopySource {
            key,
            shallow: repo.shallow(),
            portable_settings: repo.portable_settings(&self.base_commit)?,
            base: self.base.clone(),
            base_commit: self.base_commit.clone(),
            checkpoint: checkpoint.clone(),
        };
        let mut known: Vec<CommitId> = worker_socket
            .ask(&WorkerRequest::ApplyCheckpoint { copy: self.copy.clone(), origin })?;
        send_bundle(worker_socket, repo, &self.base_commit, &known, scratch)?;
        known.extend(
            worker_socket
                .receive::<Option<CommitId>>()?
                .into_iter()
                .chain([self.base_commit.clone()]),
        );
        send_bundle(worker_socket, repo, &checkpoint, &known, scratch)?;
        worker_socket.receive()
    }

    /// Gets a checkpoint of the copy into the repository, and changes nothing else.
    pub fn fetch(
        &self,
        worker_socket: &mut WorkerSocket,
        is_last: bool,
        scratch: &Path,
    ) -> Result<ReturnedCheckpoint> {
        let known = self.worktree.last_checkpoint()?.into_iter().chain([self.base_commit.clone()]);
        let request =
            WorkerRequest::Checkpoint { copy: self.copy.clone(), known: known.collect(), is_last };
        let returned: ReturnedCheckpoint = worker_socket.ask(&request)?;
        receive_bundle(worker_socket, &self.repo, scratch)?;
        self.repo.must_have_objects_of(&returned.checkpoint, &self.base_commit)?;
        Ok(returned)
    }
}

impl WorkerService {
    pub(crate) fn apply_checkpoint(
        &self,
        worker_socket: &mut WorkerSocket,
        copy: &WorktreeCopy,
        origin: &WorktreeCopySource,
    ) -> Result<()> {
        let WorktreeCopySource { key, shallow, portable_settings, base, base_commit, checkpoint } =
            origin;
        let dir = self.paths.mirrors().join(plain(key)?);
        let scratch = &self.paths.run;
        files::private_dir(&self.paths.mirrors())?;
        // The first of several tasks brings the history, and the others then find it there.
        let lock = Lock::take(&files::with_suffix(&dir, ".lock"))?;
        let mirror = self.git.bare(&dir, base_commit, shallow)?;
        let tips: Vec<CommitId> = mirror.branches("")?.into_iter().map(|(_, tip)| tip).collect();
        worker_socket.send(&tips)?;
        if receive_bundle(worker_socket, &mirror, scratch)? {
            // One for each base, under a name that is in no other's way.
            mirror.set_branch(&base.replace('/', "%"), base_commit)?;
            mirror.consolidate()?;
        }
        drop(lock);

        let _alone = self.alone();
        let repo =
            self.git.bare(&self.paths.repos().join(plain(&copy.name)?), base_commit, shallow)?;
        repo.borrow_from(&mirror)?;
        repo.apply_portable_settings(portable_settings)?;
        repo.set_branch(base, base_commit)?;
        // It is made at the one commit that is sure to be here.
        let worktree =
            self.worktree(&WorktreeCopy { head: base_commit.clone(), ..copy.clone() })?.1;
        worker_socket.send(&worktree.last_checkpoint()?)?;
        receive_bundle(worker_socket, &repo, scratch)?;
        worktree.apply_checkpoint(checkpoint)?;
        worker_socket.send(&())
    }

    pub(crate) fn checkpoint(
        &self,
        worker_socket: &mut WorkerSocket,
        copy: &WorktreeCopy,
        known: &[CommitId],
        is_last: bool,
    ) -> Result<()> {
        let _alone = self.alone();
        let (repo, worktree) = self.worktree(copy)?;
        let returned = if is_last {
            self.last_checkpoint(copy, &repo, &worktree)?
        } else {
            ReturnedCheckpoint {
                checkpoint: worktree.snapshot()?,
                remarks: Vec::new(),
                ignored: Vec::new(),
            }
        };
        worker_socket.send(&returned)?;
        send_bundle(worker_socket, &repo, &returned.checkpoint, known, &self.paths.run)
    }

    fn last_checkpoint(
        &self,
        copy: &WorktreeCopy,
        repo: &Repo,
        worktree: &Worktree,
    ) -> Result<ReturnedCheckpoint> {
        let workspace = self.paths.workspace();
        let mut remarks = Vec::new();
        worktree.take_commits()?;
        worktree.repair()?;
        // A check here must not see what the commit lacks.
        for path in worktree.nested_repos()? {
            let inner = workspace.join(&copy.name).join(path.components().as_path());
            let path = path.display();
            let to = self.set_aside(&inner)?;
            remarks.push(format!(
                "{path} is a repository of its own, and cannot land; on the worker it is now {}.",
                to.display()
            ));
        }
        // An empty file marks each stash that has been reported.
        let is_new =
            |stash: &CommitId| fs::File::create_new(self.paths.task.join(stash.short())).is_ok();
        if let Some(stash) = repo.stash()?.filter(is_new) {
            remarks.push(format!("The stash {} stays on the worker.", stash.short()));
        }
        Ok(ReturnedCheckpoint {
            checkpoint: worktree.checkpoint()?,
            remarks,
            ignored: worktree.ignored()?,
        })
    }

    /// Files beside the worktrees, and repositories with a stash, are set aside first.
    pub(crate) fn clear(&self) -> Result<()> {
        let _alone = self.alone();
        let repos = self.paths.repos();
        let beside = files::children(&self.paths.workspace())
            .filter(|path| path.file_name().is_some_and(|name| !repos.join(name).exists()));
        let stashed = files::children(&repos)
            .filter(|dir| matches!(self.git.bare_at(dir).stash(), Ok(Some(_))));
        for path in Vec::from_iter(beside.chain(stashed)) {
            self.set_aside(&path)?;
        }
        // The worker service's socket stays: a daemon that is killed now must be able to reach it again.
        let mut rest = files::children(&self.paths.task).filter(|path| *path != self.paths.run);
        Ok(rest.try_for_each(|path| files::remove(&path))?)
    }

    /// Returns where it is now.
    fn set_aside(&self, path: &Path) -> Result<PathBuf> {
        let to = self.paths.set_aside().join(path.strip_prefix(&self.paths.task).unwrap_or(path));
        files::private_dir(to.parent().unwrap_or(&to))?;
        fs::rename(path, &to).at("move", path)?;
        Ok(to)
    }

    pub(crate) fn worktree(&self, copy: &WorktreeCopy) -> Result<(Repo, Worktree)> {
        let path = self.paths.workspace().join(plain(&copy.name)?);
        let sandbox = self.paths.sandbox(
            inspan_sandbox::tier(&self.paths.run),
            None,
            [path.as_path()].into_iter(),
        );
        let repo = Git::guarded(self.environment.clone(), sandbox)
            .bare_at(&self.paths.repos().join(&copy.name));
        let tree = WorktreeRecord::new(path, copy.head.clone(), copy.head.clone());
        Ok((repo.clone(), repo.worktree("", &copy.branch, &tree, &copy_token())))
    }
}

pub(crate) fn send_bundle(
    worker_socket: &mut WorkerSocket,
    repo: &Repo,
    commit: &CommitId,
    known: &[CommitId],
    scratch: &Path,
) -> Result<()> {
    let dir = tempfile::tempdir_in(scratch).at("write in", scratch)?;
    let file = dir.path().join("bundle");
    worker_socket.send_file(repo.bundle(commit, known, &file)?.then_some(&file))
}

/// Whether there was one.
pub(crate) fn receive_bundle(
    worker_socket: &mut WorkerSocket,
    repo: &Repo,
    scratch: &Path,
) -> Result<bool> {
    let dir = tempfile::tempdir_in(scratch).at("write in", scratch)?;
    let file = dir.path().join("bundle");
    let has_come = worker_socket.receive_file(&file)?;
    if has_come {
        repo.unbundle(&file)?;
    }
    Ok(has_come)
}
