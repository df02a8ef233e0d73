//! macOS: processes as `ps` shows them.
//!
//! The `sysinfo` crate reads the same table, but its refresh returns no error: a failed read looks
//! like a dead process. Here an unknown process must never be taken for dead.

use std::io;
use std::path::PathBuf;
use std::process::Command;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use rustix::process::{Pid, getsid};

use super::{Process, Source};

const COLUMNS: &str = "pid=,ppid=,state=,lstart=";

pub(super) struct Ps;

impl Source for Ps {
    fn boot(&self) -> io::Result<String> {
        Ok(output("/usr/sbin/sysctl", &["-n", "kern.bootsessionuuid"])?.trim().to_owned())
    }

    fn one(&self, pid: u32) -> io::Result<Option<Process>> {
        Ok(parse(&output("/bin/ps", &["-o", COLUMNS, "-p", &pid.to_string()])?))
    }

    fn all(&self) -> io::Result<Vec<Process>> {
        Ok(output("/bin/ps", &["-A", "-o", COLUMNS])?.lines().filter_map(parse).collect())
    }

    fn variable(&self, pid: u32, name: &str) -> Option<String> {
        let line = output("/bin/ps", &["-Eww", "-o", "command=", "-p", &pid.to_string()]).ok()?;
        let mut words = line.split_whitespace();
        words.find_map(|word| Some(word.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    }

    fn directory(&self, pid: u32) -> Option<PathBuf> {
        let fields =
            output("/usr/sbin/lsof", &["-a", "-dcwd", "-Fn", "-p", &pid.to_string()]).ok()?;
        fields.lines().find_map(|line| line.strip_prefix('n')).map(PathBuf::from)
    }
}

fn output(program: &str, args: &[&str]) -> io::Result<String> {
    let output = Command::new(program).args(args).env_clear().env("TZ", "UTC").output()?;
    // `ps` exits 1 if there is no such process. A `ps` that was killed proves nothing.
    if output.status.code().is_none() {
        return Err(io::Error::other(format!("{program} was killed")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn parse(line: &str) -> Option<Process> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let [pid, parent, state, start @ ..] = words.as_slice() else { return None };
    let start = DateTime::strptime("%a %b %d %H:%M:%S %Y", start.join(" ")).ok()?;
    let session = getsid(Pid::from_raw(pid.parse().ok()?)).map_or(0, Pid::as_raw_pid);
    let process = Process {
        pid: pid.parse().ok()?,
        parent: parent.parse().ok()?,
        session: session.unsigned_abs(),
        started: Offset::UTC.to_timestamp(start).ok()?.as_second().unsigned_abs(),
    };
    (!state.starts_with('Z')).then_some(process)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_gives_a_process_unless_it_is_a_zombie() {
        let process = super::parse("  412     1 Ss   Fri Jan  2 00:00:05 1970\n").unwrap();
        assert_eq!((process.pid, process.parent, process.started), (412, 1, 86_405));
        assert_eq!(super::parse("  412     1 Z    Fri Jan  2 00:00:05 1970"), None);
    }
}
