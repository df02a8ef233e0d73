//! The jobs around a check: preparing its clean directory, inspecting that afterwards, and reading
//! the task's change for what it does to the tests.

use std::thread;
use std::time::SystemTime;

use inspan_core::check::{
    CheckChangesAndCounts, CheckInProgress, CheckResult, CheckTarget, PreparedCheck, TestCounts,
};
use inspan_core::commit_message::CommitText;
use inspan_core::evidence::ChangeReport;
use inspan_core::job::{CheckJobs, JobError, JobResult};
use inspan_core::landing::{LandMethod, LandingObstacle};
use inspan_core::run::RunEvent;
use inspan_core::secret_detection::is_secret_name;
use inspan_core::workspace_script::Script;
use inspan_core::{RunId, Task};
use inspan_evidence::{RepoChange, read_change, test_counts};
use inspan_git::Worktree;
use inspan_host::journal;
use inspan_setup::{
    CheckDir, ExtraFiles, FilesFromSetup, LockFilePolicy, describe_changes, written_since,
};

use super::job_context::JobContext;
use crate::pools::{changed_on_worker, ignored_on_worker};
use crate::workspace_paths::{check_dir, disk_shortage, setup_files_dir};

/// A shorter value of a variable is more likely a setting than a credential.
const SHORTEST_SECRET: usize = 12;

impl CheckJobs for JobContext<'_> {
    fn prepare_check(&mut self) -> JobResult<PreparedCheck> {
        let (check, dir) = self.check()?;
        // A worker prepares its own directory, and has no snapshot.
        if !self.task.runs_locally() {
            let scripts = self.task.settings.setup.iter();
            let setup = scripts.filter_map(|script| self.setup_for(script, check)).collect();
            return Ok(PreparedCheck { setup, sandbox: None });
        }
        let _lock = dir.lock()?;
        let setup = self.prepare_dir(check, &dir)?;
        Ok(PreparedCheck { setup, sandbox: Some(self.runner.sandboxes.tier_of(self.task)) })
    }

    fn record_check_setup(&mut self) -> JobResult<()> {
        if self.task.runs_locally() {
            self.check_worktrees()?.iter().try_for_each(Worktree::record_setup_files)?;
        }
        Ok(())
    }

    fn inspect_check(
        &mut self,
        run: RunId,
        result: Box<CheckResult>,
    ) -> JobResult<CheckChangesAndCounts> {
        // The check fails when its repository is replaced, and that is not the work's fault.
        if self.worktrees.iter().any(Worktree::is_orphaned) {
            return Err(JobError::Edited);
        }
        let is_of_work = self.check()?.0.target == CheckTarget::Work;
        let mut inspection =
            CheckChangesAndCounts { counts: self.counts(run), ..Default::default() };
        if !self.task.runs_locally() {
            let changed = changed_on_worker(self.runner.files.home(), self.task, run)?;
            for (index, paths) in changed.into_iter().enumerate() {
                inspection.changed.extend(self.prefixed(index, paths));
            }
        } else {
            let worktrees = self.check_worktrees()?;
            let found = self.inspect_after(run, &worktrees)?;
            if is_of_work && result.failed_setup.is_none() && !found.changed.is_empty() {
                self.each(|index, own| worktrees[index].hand_changes_to(own))?;
            }
            inspection.changed = found.changed;
            if !found.untracked.is_empty() {
                inspection.leftovers = Some((found.untracked, found.aside.display().to_string()));
            }
        }
        if !result.has_passed() && is_of_work {
            inspection.ignored_changes = self.ignored_changes()?;
        }
        Ok(inspection)
    }

    fn assess(&mut self) -> JobResult<Box<ChangeReport>> {
        let Task { spec, settings, .. } = self.task;
        let checks = self.task.all_checks();
        let change = |(index, source)| {
            let tree = self.tree(index);
            let own_checks =
                checks.iter().filter(|check| check.repo.is_none_or(|own| own == index));
            RepoChange {
                repo: self.git.repo(source),
                base: &tree.base_commit,
                head: &tree.head,
                prefix: self.prefix(index),
                checks: own_checks.map(|check| check.command.as_str()).collect(),
                tests: settings.tests.get(index).map_or(&[], Vec::as_slice),
                keeps_history: settings.land != LandMethod::Squash,
                scratch: self.worktrees[index].entry(),
            }
        };
        let changes: Vec<RepoChange> = spec.repos.iter().enumerate().map(change).collect();
        let named = self.environment.iter().filter(|(name, _)| is_secret_name(name));
        let secrets: Vec<&str> = named
            .filter_map(|(_, value)| value.to_str())
            .filter(|value| value.len() >= SHORTEST_SECRET && !value.starts_with('/'))
            .collect();
        let message = self.task.history.message.as_ref().map(CommitText::whole);
        Ok(Box::new(read_change(&changes, &message.unwrap_or_default(), &secrets)?))
    }
}

impl<'a> JobContext<'a> {
    fn check(&self) -> JobResult<(&'a CheckInProgress, CheckDir)> {
        let dir = check_dir(self.runner.files.home(), self.task);
        let found = self.task.check.as_deref().zip(dir);
        found.ok_or_else(|| JobError::Failed("the task has no check under way".to_owned()))
    }

    /// Gives `dir` the check's commits, and what setup and `copy` add. Returns the setup scripts that
    /// must still run there.
    pub(super) fn prepare_dir(
        &self,
        check: &CheckInProgress,
        dir: &CheckDir,
    ) -> JobResult<Vec<Script>> {
        if !dir.exists()
            && let Some(reason) =
                disk_shortage(self.runner.files.home(), &self.runner.config.in_force(), 0)
        {
            return Err(LandingObstacle::Busy(reason).into());
        }
        let worktrees = self.worktrees_in(check, dir)?;
        dir.clear_around(&Vec::from_iter(worktrees.iter().map(|tree| tree.root().to_owned())))?;
        let mut setup = Vec::new();
        for (index, worktree) in worktrees.iter().enumerate() {
            let script = self.task.settings.setup.iter().find(|script| script.repo == Some(index));
            let output = script.map(|script| self.setup_output(index, script)).unwrap_or_default();
            let copy = Some(self.task.settings.copy.get(index).map_or(&[][..], Vec::as_slice));
            let additions = ExtraFiles { task: &self.worktrees[index], setup: &output, copy };
            // Each of the two reads every installed file's metadata.
            let mut is_rewritten = false;
            thread::scope(|scope| {
                scope.spawn(|| is_rewritten = self.has_rewritten(check, index, &output));
                dir.prepare(worktree, &additions)
            })?;
            if let Some(script) = script
                && (is_rewritten || !output.is_enough_for(worktree, script.is_detected))
            {
                setup.extend(self.setup_for(script, check));
            }
        }
        Ok(setup)
    }

    fn check_worktrees(&self) -> JobResult<Vec<Worktree>> {
        let (check, dir) = self.check()?;
        self.worktrees_in(check, &dir)
    }

    /// Their git runs hooks and filters in the check's own sandbox.
    fn worktrees_in(&self, check: &CheckInProgress, dir: &CheckDir) -> JobResult<Vec<Worktree>> {
        let git = self.git.guarding(dir.sandbox(self.runner.sandboxes.spec_of(self.task)?));
        let parts = self.task.spec.repos.iter().zip(self.task.trees()).zip(&check.commits);
        Ok(parts
            .map(|((source, tree), commit)| dir.worktree(git.repo(source), &tree.worktree, commit))
            .collect())
    }

    /// The setup as it runs on the check's commit.
    fn setup_for(&self, script: &Script, check: &CheckInProgress) -> Option<Script> {
        self.detect_again(script, &check.commits, LockFilePolicy::Keep)
    }

    fn setup_output(&self, index: usize, script: &Script) -> FilesFromSetup {
        let dir = setup_files_dir(self.runner.files.home(), self.worktrees[index].root());
        let find = |script: &Script| {
            self.target(script).map(|target| self.snapshots().output_of(&target, &dir))
        };
        let output = find(script).unwrap_or_default();
        if output.has_snapshot() || !script.is_detected {
            return output;
        }
        // The work has changed a manifest, and the snapshot was taken with the base's setup.
        let of_base = self.detect_again(script, &self.task.base_commits(), LockFilePolicy::Keep);
        of_base.and_then(|script| find(&script)).unwrap_or(output)
    }

    /// Whether an agent whose work is checked has written to what setup made, as it does when it
    /// generates code again. Setup must then make that from the work.
    fn has_rewritten(
        &self,
        check: &CheckInProgress,
        index: usize,
        output: &FilesFromSetup,
    ) -> bool {
        let has_rewritten = |task: &Task| {
            let Some((tree, since)) = task.trees().nth(index).zip(first_turn(task)) else {
                return false;
            };
            output.paths().any(|top| !written_since(&tree.worktree, top, since).is_empty())
        };
        match (check.target, &self.task.batch) {
            (CheckTarget::Base | CheckTarget::NewTests | CheckTarget::Metric, _) => false,
            (CheckTarget::Batch, Some(batch)) => {
                let mut members = batch.tasks().filter_map(|id| self.runner.state.task(id).ok());
                members.any(|member| has_rewritten(&member))
            }
            _ => has_rewritten(self.task),
        }
    }

    fn ignored_changes(&self) -> JobResult<Vec<String>> {
        let Some(since) = first_turn(self.task) else { return Ok(Vec::new()) };
        let changes = self.each(|index, tree| {
            let mut changes = describe_changes(tree.root(), &tree.ignored_paths()?, since);
            let on_worker = ignored_on_worker(self.runner.files.home(), self.task, index);
            changes.extend(
                on_worker.into_iter().filter(|path| !inspan_setup::is_installed(path.as_ref())),
            );
            Ok(Vec::from_iter(self.prefixed(index, changes)))
        })?;
        Ok(changes.concat())
    }

    /// `None` also if the log was cut, as the sum would then be too low.
    fn counts(&self, run: RunId) -> Option<TestCounts> {
        let path = self.runner.files.home().run(&self.task.token, run).journal();
        let mut output = String::new();
        for entry in journal::read(&path, 0) {
            match entry.ok()?.event {
                RunEvent::Output { text } => output += &text,
                RunEvent::Truncated => return None,
                _ => {}
            }
        }
        test_counts(&output)
    }
}

fn first_turn(task: &Task) -> Option<SystemTime> {
    let mut turns = task.runs.iter().filter(|run| run.agent.is_some() && run.imported.is_none());
    SystemTime::try_from(turns.next()?.started_at).ok()
}
