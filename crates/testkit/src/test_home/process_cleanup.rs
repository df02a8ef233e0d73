//! Finding a test home's processes, and killing them.

use std::fs::read_link;

use inspan_sys::faults;
use inspan_sys::process::{self, Process, Signal};

use super::TestHome;
use crate::eventually;

impl TestHome {
    /// Has the first process that reaches this fail point killed.
    pub fn arm(&self, point: &str) {
        self.write(&format!("faults/{point}"), "");
    }

    /// Waits until a process has reached an armed fail point.
    #[track_caller]
    pub fn at_point(&self, point: &str) {
        eventually(point, || !self.path(&format!("faults/{point}")).exists());
    }

    #[track_caller]
    pub fn kill_daemon(&self) {
        kill(&self.json("daemon status")["pid"]);
    }

    /// Every process that was started in the test home, and no other.
    pub fn processes(&self) -> Vec<Process> {
        let mark = self.path("faults").display().to_string();
        let mut all = process::all().unwrap();
        // A release build does not pass the mark to its hosts, but a copy of it is found by its path.
        let is_own_copy = |pid: u32| {
            read_link(format!("/proc/{pid}/exe")).is_ok_and(|exe| exe.starts_with(&self.root))
        };
        all.retain(|process| {
            process.variable(faults::VARIABLE).as_ref() == Some(&mark) || is_own_copy(process.pid)
        });
        all
    }

    /// Kills everything at once, and gives the machine a new boot id.
    pub fn reboot(&self) {
        self.kill_everything();
        self.write("faults/boot", inspan_sys::random_token().0);
    }

    pub(super) fn kill_everything(&self) {
        // All are stopped first, so that none sees another die.
        let mut stopped: Vec<Process> = Vec::new();
        loop {
            let running = self.processes();
            if running.iter().all(|process| stopped.contains(process)) {
                break;
            }
            running.iter().for_each(|process| process.signal(Signal::STOP));
            stopped.extend(running);
        }
        eventually("every process to die", || {
            stopped.extend(self.processes());
            stopped.retain(|process| {
                process::find(process.pid)
                    .unwrap()
                    .is_some_and(|now| now.started == process.started)
            });
            stopped.iter().for_each(|process| process.signal(Signal::KILL));
            stopped.is_empty()
        });
    }
}

fn find(pid: impl ToString) -> Option<Process> {
    process::find(pid.to_string().trim().parse().unwrap()).unwrap()
}

pub fn is_alive(pid: impl ToString) -> bool {
    find(pid).is_some()
}

#[track_caller]
pub fn until_dead(pid: impl ToString) {
    let pid = pid.to_string();
    eventually(&format!("process {} to end", pid.trim()), || !is_alive(&pid));
}

/// Sends SIGKILL to a process of the test home, and waits until it is dead.
#[track_caller]
pub fn kill(pid: impl ToString + Copy) {
    find(pid).unwrap().signal(Signal::KILL);
    until_dead(pid);
}
