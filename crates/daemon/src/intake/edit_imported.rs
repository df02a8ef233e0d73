//! Editing an imported task: giving it another agent, or finding its work where its repository now is.

use inspan_core::spec::{TaskOrigin, TaskSpec};
use inspan_core::{Task, UserError};
use inspan_protocol::api::TaskRequest;

use super::Intake;

fn can_change_repo(task: &Task) -> bool {
    task.spec.imported.is_some() && task.workspace.is_none()
}

impl Intake {
    /// `start` is the spec that the request will amend.
    pub(super) fn before_edit_of_import(
        &self,
        task: &Task,
        start: &mut TaskSpec,
        request: &mut TaskRequest,
    ) -> Result<(), UserError> {
        // The imported model and budget were meant for the agent that the task came with.
        let agent = request.flags.agent.as_ref();
        if task.is_newly_imported() && agent.is_some_and(|agent| *agent != task.settings.agent) {
            start.flags.model = None;
            start.flags.budget.micro_usd = None;
        }
        if can_change_repo(task) { self.keep_imported_base(task, request) } else { Ok(()) }
    }

    pub(super) fn after_edit_of_import(
        &self,
        task: &Task,
        spec: &mut TaskSpec,
    ) -> Result<(), UserError> {
        if can_change_repo(task) && spec.repos != task.spec.repos {
            spec.origin = self.find_lost_branch(task, spec)?;
        }
        Ok(())
    }

    /// The task keeps its base, whichever branch the new repository has checked out. The exception is
    /// `main`, which the import may have guessed: it is kept only if it exists.
    fn keep_imported_base(&self, task: &Task, request: &mut TaskRequest) -> Result<(), UserError> {
        let ([was], [dir], []) = (&task.spec.repos[..], &request.repos[..], &request.bases[..])
        else {
            return Ok(());
        };
        if was.base != "main" || self.sandboxes.git(task)?.discover(dir)?.tip(&was.base)?.is_some()
        {
            request.bases.push(was.base.clone());
        }
        Ok(())
    }

    /// Where the task's work comes from, now that `spec` gives it another repository.
    fn find_lost_branch(&self, task: &Task, spec: &TaskSpec) -> Result<TaskOrigin, UserError> {
        let ([source], Some(branch)) = (&spec.repos[..], &spec.branch) else {
            return Ok(TaskOrigin::Prompt);
        };
        let git = self.sandboxes.git(task)?;
        let path = source.path.display();
        let repo = git.repo(source);
        let Some(head) = repo.tip(branch)? else { return Ok(TaskOrigin::Prompt) };
        let checkout =
            repo.checkouts()?.into_iter().find(|checkout| checkout.branch.as_ref() == Some(branch));
        let is_linked = |dir| git.discover(dir).is_ok_and(|repo| repo.git_dir == source.git_dir);
        match checkout.as_ref().map(|checkout| checkout.path.as_path()) {
            Some(dir) if dir == source.path => Err(UserError::conflict(
                format!("the task's branch, {branch}, is checked out in {path}"),
                "switch away from it there first",
            )),
            Some(dir) if dir.exists() && !is_linked(dir) => Err(UserError::conflict(
                format!("the task's worktree, {}, has lost its repository", dir.display()),
                format!("run `git worktree repair` in {path} first"),
            )),
            dir => Ok(TaskOrigin::FoundBranch { head, worktree: dir.map(Into::into) }),
        }
    }
}
