//! Keeping a command from changing the mode, owner or times of a file that it may not write.
//! Landlock has no rule for those.

use std::ffi::{c_int, c_long};
use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use inspan_sys::seccomp::{Rule, SyscallReply};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use rustix::io::Errno;

use super::caller::{PathArgument, PinnedFile};
use super::{SyscallCaller, SyscallGuard};

const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;

pub(super) const NUMBERS: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    SYS_FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];
/// An access control list is an extended attribute, and sets the mode too. Programs take this error
/// for a file system without them.
const UNSUPPORTED: &[c_long] = &[
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    SYS_SETXATTRAT,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    SYS_REMOVEXATTRAT,
];

pub(crate) struct MetadataGuard {
    /// Canonical paths, with all that is below them.
    pub(crate) writable: Vec<PathBuf>,
}

pub(super) enum MetadataChange {
    Mode(u64),
    Owner(u64, u64),
    Times(Timestamps),
}

/// How a call gives each of its two times.
#[derive(Clone, Copy)]
enum TimePrecision {
    #[cfg(target_arch = "x86_64")]
    Seconds,
    #[cfg(target_arch = "x86_64")]
    Microseconds,
    Nanoseconds,
}

impl SyscallGuard for MetadataGuard {
    fn rules(&self) -> Vec<Rule> {
        let unsupported = UNSUPPORTED.iter().map(|number| Rule::fail(*number, Errno::OPNOTSUPP));
        NUMBERS.iter().copied().map(Rule::stop).chain(unsupported).collect()
    }

    fn answer(&self, caller: &SyscallCaller) -> io::Result<SyscallReply> {
        let (argument, change) = decode(caller)?;
        let file = caller.find(&argument)?;
        let location = file.location()?;
        let has_name = location.is_absolute() && fs::metadata(file.link())?.nlink() > 0;
        if has_name && !self.writable.iter().any(|dir| location.starts_with(dir)) {
            return Err(Errno::ACCESS.into());
        }
        change.apply(&file)?;
        Ok(SyscallReply::Return(0))
    }
}

impl MetadataChange {
    pub(super) fn apply(self, file: &PinnedFile) -> io::Result<()> {
        let link = file.link();
        match self {
            Self::Mode(mode) => fs::set_permissions(link, fs::Permissions::from_mode(mode as u32)),
            Self::Owner(user, group) => {
                std::os::unix::fs::chown(link, Some(user as u32), Some(group as u32))
            }
            Self::Times(times) => Ok(rustix::fs::utimensat(CWD, link, &times, AtFlags::empty())?),
        }
    }
}

pub(super) fn decode(caller: &SyscallCaller) -> io::Result<(PathArgument, MetadataChange)> {
    let at = |dir, path, flags| caller.read_argument(dir, path, flags);
    let open = |descriptor: u64| PathArgument::of_descriptor(descriptor as c_int);
    let times =
        |pointer, precision| read_times(caller, pointer, precision).map(MetadataChange::Times);
    Ok(match caller.call() {
        (libc::SYS_fchmod, [file, mode, ..]) => (open(file), MetadataChange::Mode(mode)),
        (libc::SYS_fchmodat, [dir, path, mode, ..]) => {
            (at(dir, path, 0)?, MetadataChange::Mode(mode))
        }
        (SYS_FCHMODAT2, [dir, path, mode, flags, ..]) => {
            (at(dir, path, flags)?, MetadataChange::Mode(mode))
        }
        (libc::SYS_fchown, [file, user, group, ..]) => {
            (open(file), MetadataChange::Owner(user, group))
        }
        (libc::SYS_fchownat, [dir, path, user, group, flags, _]) => {
            (at(dir, path, flags)?, MetadataChange::Owner(user, group))
        }
        (libc::SYS_utimensat, [file, 0, new, ..]) => {
            (open(file), times(new, TimePrecision::Nanoseconds)?)
        }
        (libc::SYS_utimensat, [dir, path, new, flags, ..]) => {
            (at(dir, path, flags)?, times(new, TimePrecision::Nanoseconds)?)
        }
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_chmod, [path, mode, ..]) => {
            (at(libc::AT_FDCWD as u64, path, 0)?, MetadataChange::Mode(mode))
        }
        #[cfg(target_arch = "x86_64")]
        (number @ (libc::SYS_chown | libc::SYS_lchown), [path, user, group, ..]) => {
            let flags = if number == libc::SYS_lchown { libc::AT_SYMLINK_NOFOLLOW } else { 0 };
            (at(libc::AT_FDCWD as u64, path, flags as u64)?, MetadataChange::Owner(user, group))
        }
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_utime, [path, new, ..]) => {
            (at(libc::AT_FDCWD as u64, path, 0)?, times(new, TimePrecision::Seconds)?)
        }
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_utimes, [path, new, ..]) => {
            (at(libc::AT_FDCWD as u64, path, 0)?, times(new, TimePrecision::Microseconds)?)
        }
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_futimesat, [dir, path, new, ..]) => {
            let file = if path == 0 { open(dir) } else { at(dir, path, 0)? };
            (file, times(new, TimePrecision::Microseconds)?)
        }
        _ => return Err(Errno::NOSYS.into()),
    })
}

/// A null pointer stands for the present.
fn read_times(
    caller: &SyscallCaller,
    pointer: u64,
    precision: TimePrecision,
) -> io::Result<Timestamps> {
    let field = |index: u64| {
        let mut bytes = [0; size_of::<i64>()];
        caller.read(pointer.saturating_add(index * size_of::<i64>() as u64), &mut bytes)?;
        io::Result::Ok(i64::from_ne_bytes(bytes))
    };
    let time = |index: u64| {
        let (tv_sec, tv_nsec) = match precision {
            _ if pointer == 0 => (0, libc::UTIME_NOW),
            #[cfg(target_arch = "x86_64")]
            TimePrecision::Seconds => (field(index)?, 0),
            #[cfg(target_arch = "x86_64")]
            TimePrecision::Microseconds => {
                (field(2 * index)?, field(2 * index + 1)?.saturating_mul(1_000))
            }
            TimePrecision::Nanoseconds => (field(2 * index)?, field(2 * index + 1)?),
        };
        io::Result::Ok(Timespec { tv_sec, tv_nsec })
    };
    Ok(Timestamps { last_access: time(0)?, last_modification: time(1)? })
}
