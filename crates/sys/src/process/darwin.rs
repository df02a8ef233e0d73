//! macOS: processes as the kernel's `sysctl` and `proc_pidinfo` show them.
//!
//! The `sysinfo` crate reads the same table, but its refresh returns no error: a failed read looks
//! like a dead process. Here an unknown process must never be taken for dead.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::io;
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr::null_mut;

use libc::{CTL_KERN, KERN_PROC, KERN_PROC_ALL, KERN_PROC_PID, KERN_PROCARGS2, proc_vnodepathinfo};
use rustix::process::{Pid, getsid};

use super::{Process, ProcessTable, darwin_parsing};

const ATTEMPTS: u32 = 5;
const SPARE_BYTES: usize = 4 << 10;

pub(super) struct Darwin;

impl ProcessTable for Darwin {
    fn boot(&self) -> io::Result<String> {
        let name = c"kern.bootsessionuuid";
        // SAFETY: `read` gives a null buffer, or one with room for `size` bytes. Nothing is set.
        let id = read(|buffer, size| unsafe {
            libc::sysctlbyname(name.as_ptr(), buffer, size, null_mut(), 0)
        })?;
        Ok(String::from_utf8_lossy(&id).trim_end_matches('\0').to_owned())
    }

    /// `proc_pidinfo` would refuse another user's process, such as the `login` above each terminal.
    fn one(&self, pid: u32) -> io::Result<Option<Process>> {
        let Ok(pid) = pid.try_into() else { return Ok(None) };
        let table = sysctl(&mut [CTL_KERN, KERN_PROC, KERN_PROC_PID, pid])?;
        Ok(darwin_parsing::processes(&table, session)?.pop())
    }

    fn all(&self) -> io::Result<Vec<Process>> {
        darwin_parsing::processes(&sysctl(&mut [CTL_KERN, KERN_PROC, KERN_PROC_ALL])?, session)
    }

    fn variable(&self, pid: u32, name: &str) -> Option<String> {
        let arguments = sysctl(&mut [CTL_KERN, KERN_PROCARGS2, pid.try_into().ok()?]).ok()?;
        darwin_parsing::variable(&arguments, name)
    }

    fn directory(&self, pid: u32) -> Option<PathBuf> {
        let mut info = [0_u8; size_of::<proc_vnodepathinfo>()];
        let pid = pid.try_into().ok()?;
        let size = info.len().try_into().ok()?;
        // SAFETY: the kernel copies at most `size` bytes into the buffer, which has that many.
        let written = unsafe {
            libc::proc_pidinfo(pid, libc::PROC_PIDVNODEPATHINFO, 0, info.as_mut_ptr().cast(), size)
        };
        let path = &info[offset_of!(proc_vnodepathinfo, pvi_cdir.vip_path)..];
        let path = CStr::from_bytes_until_nul(path).ok().filter(|_| written == size)?;
        Some(OsStr::from_bytes(path.to_bytes()).into())
    }
}

/// 0 if the process has just ended.
fn session(pid: u32) -> u32 {
    let pid = pid.try_into().ok().and_then(Pid::from_raw);
    pid.and_then(|pid| getsid(Some(pid)).ok()).map_or(0, |id| id.as_raw_pid().unsigned_abs())
}

fn sysctl(name: &mut [c_int]) -> io::Result<Vec<u8>> {
    let length = name.len().try_into().map_err(io::Error::other)?;
    // SAFETY: `name` has `length` numbers. `read` gives a null buffer, or one with room for `size`
    // bytes. Nothing is set.
    read(|buffer, size| unsafe {
        libc::sysctl(name.as_mut_ptr(), length, buffer, size, null_mut(), 0)
    })
}

/// Asks for a value's size, and then for the value. The table of processes may grow in between.
fn read(mut call: impl FnMut(*mut c_void, &mut usize) -> c_int) -> io::Result<Vec<u8>> {
    for _ in 0..ATTEMPTS {
        let mut size = 0;
        if call(null_mut(), &mut size) != 0 {
            break;
        }
        size += SPARE_BYTES;
        let mut buffer = vec![0_u8; size];
        if call(buffer.as_mut_ptr().cast(), &mut size) == 0 {
            buffer.truncate(size);
            return Ok(buffer);
        }
        if io::Error::last_os_error().kind() != io::ErrorKind::OutOfMemory {
            break;
        }
    }
    Err(io::Error::last_os_error())
}
