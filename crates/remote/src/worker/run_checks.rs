//! Both ends of running a check on a worker, in a clean directory beside the task's workspace.

use std::path::Path;

use inspan_core::CommitId;
use inspan_git::Worktree;
use inspan_setup::{ExtraFiles, FilesFromSetup};
use inspan_sys::files;

use crate::worker::connection::Result;
use crate::worker::main_process::WorkerService;
use crate::worker::worktree_transfer::{receive_bundle, send_bundle};
use crate::worker::{CheckWorktree, MirroredWorktree, WorkerRequest, WorkerSocket, WorktreeCopy};

impl MirroredWorktree {
    /// Call this after [`MirroredWorktree::send`], which has brought the task's own commits.
    pub fn prepare_check(
        &self,
        worker_socket: &mut WorkerSocket,
        check: CheckWorktree,
        scratch: &Path,
    ) -> Result<()> {
        let commit = check.commit.clone();
        worker_socket.ask::<()>(&WorkerRequest::PrepareCheck { copy: self.copy.clone(), check })?;
        let known = [self.copy.head.clone(), self.base_commit.clone()];
        send_bundle(worker_socket, &self.repo, &commit, &known, scratch)?;
        worker_socket.receive()
    }
}

impl WorkerService {
    pub(crate) fn prepare_check(
        &self,
        worker_socket: &mut WorkerSocket,
        copy: &WorktreeCopy,
        check: &CheckWorktree,
    ) -> Result<()> {
        let _alone = self.alone();
        let (repo, task) = self.worktree(copy)?;
        worker_socket.send(&())?;
        receive_bundle(worker_socket, &repo, &self.paths.run)?;
        let worktree = self.check_worktree(copy, &check.commit)?;
        if check.is_first_run {
            let dir = self.paths.check_dir();
            let all = files::children(&self.paths.repos()).map(|repo| dir.worktree_path(&repo));
            dir.clear_around(&Vec::from_iter(all))?;
            let setup = &FilesFromSetup::default();
            dir.prepare(&worktree, &ExtraFiles { task: &task, setup, copy: None })?;
        } else {
            worktree.record_setup_files()?;
        }
        worker_socket.send(&())
    }

    pub(crate) fn inspect_check(
        &self,
        copy: &WorktreeCopy,
        commit: &CommitId,
    ) -> Result<Vec<String>> {
        let _alone = self.alone();
        Ok(self.check_worktree(copy, commit)?.changed_files(false)?)
    }

    fn check_worktree(&self, copy: &WorktreeCopy, commit: &CommitId) -> Result<Worktree> {
        let (repo, task) = self.worktree(copy)?;
        let dir = self.paths.check_dir();
        let tier = inspan_sandbox::tier(&self.paths.run);
        let sandbox = dir.sandbox(self.paths.sandbox(tier, None, [task.root()].into_iter()));
        Ok(dir.worktree(self.git.guarding(sandbox).bare_at(&repo.git_dir), task.root(), commit))
    }
}
