//! Linux: processes as `/proc` shows them.

use std::path::PathBuf;
use std::{fs, io};

use rustix::io::Errno;

use super::{Process, Source};

pub(super) struct Procfs;

impl Source for Procfs {
    fn boot(&self) -> io::Result<String> {
        Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
    }

    fn one(&self, pid: u32) -> io::Result<Option<Process>> {
        match fs::read(format!("/proc/{pid}/stat")) {
            Ok(stat) => Ok(parse(pid, &String::from_utf8_lossy(&stat))),
            Err(e) if matches!(Errno::from_io_error(&e), Some(Errno::NOENT | Errno::SRCH)) => {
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

fn parse(pid: u32, stat: &str) -> Option<Process> {
    // The program's name comes first, in parentheses, and may hold anything.
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    // By place: 0 the state, 1 the parent, 3 the session, 17 the threads, 19 the start.
    let number = |index: usize| fields.get(index)?.parse::<u32>().ok();
    // A process whose first thread has ended shows as a zombie while the others work on.
    if matches!(fields[0], "Z" | "X") && number(17)? <= 1 {
        return None;
    }
    let started = fields.get(19)?.parse().ok()?;
    Some(Process { pid, parent: number(1)?, session: number(3)?, started })
}
