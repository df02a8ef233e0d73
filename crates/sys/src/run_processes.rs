//! Finding and ending the processes of one run or job, and no others.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use inspan_core::{MARK_VARIABLE, ProcessId, RUN_HOME_VARIABLE};

use crate::Home;
use crate::process::{self, Process, Signal};

/// Processes that are not this one's children cannot be waited for, so they are polled.
const POLL_INTERVAL: Duration = Duration::from_millis(15);
const KILL_TIMEOUT: Duration = Duration::from_secs(2);

/// Identifies a run's processes. Their descendants count too.
#[derive(Clone, Debug, Default)]
pub struct RunProcesses {
    /// A variable, and its value.
    mark: (&'static str, String),
    /// Pids with start times. Every match is kept, since it may be orphaned before the next scan.
    known: HashSet<(u32, u64)>,
    session: Option<(u32, PathBuf)>,
}

impl RunProcesses {
    /// Matches the processes that have `mark` in their environment.
    pub fn marked(mark: &str) -> Self {
        Self { mark: (MARK_VARIABLE, mark.to_owned()), ..Self::default() }
    }

    /// Matches every run of a home, whether or not a task or a host still owns it.
    pub fn of_home(home: &Home) -> Self {
        Self { mark: (RUN_HOME_VARIABLE, home.dir().display().to_string()), ..Self::default() }
    }

    pub fn with_process(mut self, id: &ProcessId) -> Self {
        self.known.extend(process::is_of_this_boot(id).then_some((id.pid, id.started)));
        self
    }

    /// Adds the session that `leader` led. An unrelated session may have reused its id, so it
    /// counts only if a member is known otherwise, or works in `workspace`.
    pub fn with_session(mut self, leader: &ProcessId, workspace: PathBuf) -> Self {
        self.session = process::is_of_this_boot(leader).then_some((leader.pid, workspace));
        self
    }

    /// Never includes the calling process.
    pub fn find(&mut self) -> io::Result<Vec<Process>> {
        let (mut found, mut others): (Vec<Process>, Vec<Process>) =
            process::all()?.into_iter().partition(|process| {
                self.known.contains(&(process.pid, process.started))
                    || process.variable(self.mark.0).is_some_and(|mark| mark == self.mark.1)
            });
        if let Some((session, workspace)) = &self.session {
            let member = |process: &Process| process.session == *session;
            let works_here = |process: &Process| {
                process.directory().is_some_and(|dir| dir.starts_with(workspace))
            };
            let reused = others.iter().any(|process| process.pid == *session);
            if !reused
                && (found.iter().any(member)
                    || others.iter().any(|other| member(other) && works_here(other)))
            {
                found.extend(others.extract_if(.., |process| member(process)));
            }
        }
        let mut next = 0;
        while let Some(parent) = found.get(next).map(|process| process.pid) {
            found.extend(others.extract_if(.., |process| process.parent == parent));
            next += 1;
        }
        self.known.extend(found.iter().map(|process| (process.pid, process.started)));
        found.retain(|process| process.pid != std::process::id());
        Ok(found)
    }

    /// Returns whether all ended by themselves within `timeout`.
    pub fn wait_for_exit(&mut self, timeout: Duration) -> bool {
        self.until_gone(timeout, |_| {})
    }

    /// Sends TERM, and KILL after `grace`. Returns whether all are then proven dead.
    pub fn end(&mut self, grace: Duration) -> bool {
        let mut signalled = HashSet::new();
        let terminate = |process: &Process| {
            if signalled.insert(process.pid) {
                process.signal(Signal::TERM);
                process.signal(Signal::CONT);
            }
        };
        self.until_gone(grace, terminate)
            || self.until_gone(KILL_TIMEOUT, |process| process.signal(Signal::KILL))
    }

    fn until_gone(&mut self, timeout: Duration, mut each: impl FnMut(&Process)) -> bool {
        let deadline = Instant::now() + timeout;
        // A process that forks and exits between two reads of the table is missed by one scan.
        let mut empty_scans = 0;
        while empty_scans < 2 {
            match self.find() {
                Ok(found) if found.is_empty() => empty_scans += 1,
                found => {
                    empty_scans = 0;
                    found.iter().flatten().for_each(&mut each);
                    if Instant::now() >= deadline {
                        return false;
                    }
                    std::thread::sleep(POLL_INTERVAL);
                }
            }
        }
        true
    }
}
