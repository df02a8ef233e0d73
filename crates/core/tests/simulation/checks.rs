//! Check directories, and work that weakens its tests, reduced to what the invariants are about.

use inspan_core::check::*;
use inspan_core::evidence::*;
use inspan_core::job::*;
use inspan_core::run::*;
use inspan_core::workspace_script::*;
use inspan_core::*;

use crate::Sim;
use crate::executor::Git;
use crate::machine::{Machine, files_of, repos};

/// Whether this work passes only because it changed the tests.
pub(crate) fn has_weakened_tests(work: u32) -> bool {
    work % 7 == 3
}

pub(crate) fn has_credential(work: u32) -> bool {
    work % 13 == 5
}

fn directory(task: &Task) -> (usize, u32) {
    (repos(task)[0], task.check.as_ref().unwrap().directory)
}

impl CheckJobs for Git<'_> {
    fn prepare_check(&mut self) -> JobResult<PreparedCheck> {
        self.maybe_fill_disk()?;
        let commit = self.task.check.as_ref().unwrap().commits[0].clone();
        self.sim.check_dirs.insert(directory(self.task), (self.task.id, commit));
        let setup = if self.sim.rng.bool() { self.task.settings.setup.clone() } else { Vec::new() };
        Ok(PreparedCheck { setup, sandbox: None })
    }

    fn record_check_setup(&mut self) -> JobResult<()> {
        Ok(())
    }

    fn inspect_check(&mut self, _: RunId, _: Box<CheckResult>) -> JobResult<CheckChangesAndCounts> {
        let changed = Vec::from_iter(self.sim.fault(12).then(|| "file".to_owned()));
        let counts = TestCounts { passed: 1, ..TestCounts::default() };
        let counts = self.task.id.0.is_multiple_of(2).then_some(counts);
        Ok(CheckChangesAndCounts { changed, counts, ..CheckChangesAndCounts::default() })
    }

    fn assess(&mut self) -> JobResult<Box<ChangeReport>> {
        let (work, _) = files_of(&self.task.heads()[0]);
        let tree = |side: &str| CommitsWithSwappedTests {
            commits: vec![CommitId(format!("{side} {work}")); repos(self.task).len()],
            files: vec!["test".to_owned()],
        };
        Ok(Box::new(ChangeReport {
            old_tests: (has_weakened_tests(work) || work.is_multiple_of(5)).then(|| tree("old")),
            new_tests: work.is_multiple_of(4).then(|| tree("new")),
            credentials: Vec::from_iter(has_credential(work).then(|| "file".to_owned())),
            base_has_tests: work.is_multiple_of(3),
            ..ChangeReport::default()
        }))
    }
}

impl Sim {
    pub(crate) fn run_in_check_dir(
        &mut self,
        task: &Task,
        work: &RunKind,
        machine: &mut Machine,
    ) -> Exit {
        let (owner, commit) = self.check_dirs[&directory(task)].clone();
        assert_eq!(owner, task.id, "two checks share a directory");
        let RunKind::Check(check) = work else { return Exit::Code(0) };
        let old_tests_of = commit.0.strip_prefix("old ").map(|work| work.parse().unwrap());
        // The base is seldom checked alone, so it must often fail for that to be seen at all.
        let is_base = task.check.as_ref().is_some_and(|check| check.target == CheckTarget::Base);
        let one_in = if is_base { 2 } else { 5 };
        if old_tests_of.is_some_and(has_weakened_tests) || self.fault(one_in) {
            return Exit::Code(1);
        }
        machine.passed.insert((commit, check.command.clone()));
        Exit::Code(0)
    }
}
