//! Linux: processes as `/proc` shows them.

use std::path::PathBuf;
use std::{fs, io};

use procfs_core::FromRead;
use procfs_core::process::Stat;
use rustix::io::Errno;

use super::{Process, ProcessTable};

pub(super) struct Procfs;

impl ProcessTable for Procfs {
    fn boot(&self) -> io::Result<String> {
        Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
    }

    fn one(&self, pid: u32) -> io::Result<Option<Process>> {
        match fs::read(format!("/proc/{pid}/stat")) {
            Ok(stat) => parse(&stat),
            Err(error)
                if matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::SRCH)) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn all(&self) -> io::Result<Vec<Process>> {
        let entries = fs::read_dir("/proc")?;
        let pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Ok(pids.filter_map(|pid| self.one(pid).ok().flatten()).collect())
    }

    fn variable(&self, pid: u32, name: &str) -> Option<String> {
        let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
        let mut pairs = environment.split(|byte| *byte == 0);
        let value =
            pairs.find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        Some(String::from_utf8_lossy(value).into_owned())
    }

    fn directory(&self, pid: u32) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{pid}/cwd")).ok()
    }
}

/// The id of a process's group. It is 0 for a kernel thread, which `rustix::process::getpgid` rejects.
pub fn group_of(pid: u32) -> Option<i32> {
    Some(Stat::from_file(format!("/proc/{pid}/stat")).ok()?.pgrp)
}

/// `None` for a zombie.
fn parse(text: &[u8]) -> io::Result<Option<Process>> {
    let stat = Stat::from_read(text).map_err(io::Error::other)?;
    // A process whose first thread has ended shows as a zombie while the others work on.
    if matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1 {
        return Ok(None);
    }
    // A process that is being reaped has the session -1.
    let (Ok(parent), Ok(session)) = (stat.ppid.try_into(), stat.session.try_into()) else {
        return Ok(None);
    };
    Ok(Some(Process { pid: stat.pid.unsigned_abs(), parent, session, started: stat.starttime }))
}
