//! What the chaos run does to inspan.

use std::process::Stdio;

use anyhow::Result;
use fastrand::Rng;
use inspan_sys::process::{Process, Signal};

use super::fixture::ChaosFixture;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Disruption {
    KillDaemon,
    KillHost,
    /// The process of an agent or a check.
    KillAgent,
    /// All at once, git and clients too. A debug build also gets a new boot id.
    KillAll,
    Stop,
    /// `daemon stop --all`.
    StopAll,
    /// The disk of the home or of the repository.
    FullDisk,
    /// The binary is replaced while a host is alive.
    Upgrade,
}

impl Disruption {
    pub(super) fn random(rng: &mut Rng) -> Self {
        match rng.u32(..93) {
            0..32 => Self::KillDaemon,
            32..56 => Self::KillHost,
            56..72 => Self::KillAgent,
            72..80 => Self::KillAll,
            80..88 => Self::Stop,
            88..92 => Self::StopAll,
            _ => Self::FullDisk,
        }
    }

    pub(super) fn is_kill(self) -> bool {
        matches!(self, Self::KillDaemon | Self::KillHost | Self::KillAgent | Self::KillAll)
    }

    /// Returns whether there was a process to disrupt. `choice` picks among several.
    pub(super) fn start(self, fixture: &ChaosFixture, choice: usize) -> Result<bool> {
        let mut candidates = fixture.processes();
        candidates.retain(|process| match self {
            Self::KillDaemon | Self::Stop | Self::StopAll => leads_session(process, "daemon"),
            Self::KillHost | Self::Upgrade => leads_session(process, "host"),
            Self::KillAgent => runs_subcommand(process.parent, "host"),
            Self::KillAll | Self::FullDisk => true,
        });
        if candidates.is_empty() {
            return Ok(false);
        }
        let victim = &candidates[choice % candidates.len()];
        match self {
            Self::KillDaemon | Self::KillHost | Self::KillAgent => victim.signal(Signal::KILL),
            Self::KillAll => fixture.reboot(),
            Self::Stop => victim.signal(Signal::TERM),
            Self::StopAll => {
                let mut stop = fixture.command("inspan");
                stop.args(["daemon", "stop", "--all"]).stdout(Stdio::null()).stderr(Stdio::null());
                let mut stop = stop.spawn()?;
                std::thread::spawn(move || stop.wait());
            }
            Self::FullDisk => fixture.disk(choice).fill(0),
            Self::Upgrade => fixture.upgrade()?,
        }
        Ok(true)
    }
}

fn leads_session(process: &Process, subcommand: &str) -> bool {
    process.session == process.pid && runs_subcommand(process.pid, subcommand)
}

fn runs_subcommand(pid: u32, subcommand: &str) -> bool {
    let words = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    words.split('\0').nth(1) == Some(subcommand)
}
