//! The system calls through which a program reads or changes what a path names.

use std::ffi::{c_int, c_long};
use std::io;

use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags};

use super::caller::{PathArgument, SyscallCaller};
use super::file_metadata::{self, MetadataChange};

const CWD: u64 = libc::AT_FDCWD as u64;

const NUMBERS: &[c_long] = &[
    libc::SYS_chdir,
    libc::SYS_execve,
    libc::SYS_fchdir,
    libc::SYS_linkat,
    libc::SYS_mkdirat,
    libc::SYS_openat,
    libc::SYS_readlinkat,
    libc::SYS_renameat,
    libc::SYS_renameat2,
    libc::SYS_truncate,
    libc::SYS_unlinkat,
];
/// Those that [`with_directories`] translates.
const OLDER_NUMBERS: &[c_long] = cfg_select! {
    target_arch = "x86_64" => {
        &[
            libc::SYS_creat,
            libc::SYS_link,
            libc::SYS_mkdir,
            libc::SYS_open,
            libc::SYS_readlink,
            libc::SYS_rename,
            libc::SYS_rmdir,
            libc::SYS_unlink,
        ]
    }
    _ => { &[] }
};

/// What a call does with its first path.
pub(super) enum FileSyscall {
    Open(OFlags, Mode),
    ReadLink { buffer: u64, size: usize },
    ChangeDirectory,
    MakeDirectory(Mode),
    Remove(AtFlags),
    Rename(PathArgument, RenameFlags),
    Link(PathArgument),
    Truncate(u64),
    Change(MetadataChange),
}

impl FileSyscall {
    pub(super) fn numbers() -> impl Iterator<Item = c_long> {
        [NUMBERS, OLDER_NUMBERS, file_metadata::NUMBERS].into_iter().flatten().copied()
    }

    /// `None` if the call starts a program, or names its file by a descriptor alone.
    pub(super) fn decode(caller: &SyscallCaller) -> io::Result<Option<(PathArgument, Self)>> {
        let at = |dir, path, is_followed| {
            let flags = if is_followed { 0 } else { libc::AT_SYMLINK_NOFOLLOW };
            caller.read_argument(dir, path, flags as u64)
        };
        let mode = |bits: u64| Mode::from_bits_truncate(bits as u32 & 0o7777);
        let (argument, call) = match with_directories(caller.call()) {
            (libc::SYS_execve | libc::SYS_fchdir, _) => return Ok(None),
            (libc::SYS_openat, [dir, path, flags, bits, ..]) => {
                let flags = OFlags::from_bits_retain(flags as u32);
                let is_followed = !flags.contains(OFlags::NOFOLLOW)
                    && !flags.contains(OFlags::CREATE | OFlags::EXCL);
                let creates = flags.contains(OFlags::CREATE) || flags.contains(OFlags::TMPFILE);
                let mode = if creates { mode(bits) } else { Mode::empty() };
                (at(dir, path, is_followed)?, Self::Open(flags, mode))
            }
            (libc::SYS_readlinkat, [dir, path, buffer, size, ..]) => {
                (at(dir, path, false)?, Self::ReadLink { buffer, size: size as u32 as usize })
            }
            (libc::SYS_chdir, [path, ..]) => (at(CWD, path, true)?, Self::ChangeDirectory),
            (libc::SYS_mkdirat, [dir, path, bits, ..]) => {
                (at(dir, path, false)?, Self::MakeDirectory(mode(bits)))
            }
            (libc::SYS_unlinkat, [dir, path, flags, ..]) => {
                (at(dir, path, false)?, Self::Remove(AtFlags::from_bits_retain(flags as u32)))
            }
            (
                number @ (libc::SYS_renameat | libc::SYS_renameat2),
                [dir, path, to_dir, to, flags, _],
            ) => {
                let flags = if number == libc::SYS_renameat { 0 } else { flags as u32 };
                let to = at(to_dir, to, false)?;
                (at(dir, path, false)?, Self::Rename(to, RenameFlags::from_bits_retain(flags)))
            }
            (libc::SYS_linkat, [dir, path, to_dir, to, flags, _]) => {
                let is_followed = flags as c_int & libc::AT_SYMLINK_FOLLOW != 0;
                (at(dir, path, is_followed)?, Self::Link(at(to_dir, to, false)?))
            }
            (libc::SYS_truncate, [path, length, ..]) => {
                (at(CWD, path, true)?, Self::Truncate(length))
            }
            _ => {
                let (argument, change) = file_metadata::decode(caller)?;
                (argument, Self::Change(change))
            }
        };
        Ok((!argument.path.as_os_str().is_empty()).then_some((argument, call)))
    }
}

/// The `*at` form of an older call, which only x86-64 has.
#[cfg(target_arch = "x86_64")]
fn with_directories((number, arguments): (c_long, [u64; 6])) -> (c_long, [u64; 6]) {
    const CREATE: u64 = (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64;
    let [path, second, third, ..] = arguments;
    let (number, third, fourth) = match number {
        libc::SYS_creat => (libc::SYS_openat, CREATE, second),
        libc::SYS_link => (libc::SYS_linkat, CWD, second),
        libc::SYS_mkdir => (libc::SYS_mkdirat, second, 0),
        libc::SYS_open => (libc::SYS_openat, second, third),
        libc::SYS_readlink => (libc::SYS_readlinkat, second, third),
        libc::SYS_rename => (libc::SYS_renameat, CWD, second),
        libc::SYS_rmdir => (libc::SYS_unlinkat, libc::AT_REMOVEDIR as u64, 0),
        libc::SYS_unlink => (libc::SYS_unlinkat, 0, 0),
        _ => return (number, arguments),
    };
    (number, [CWD, path, third, fourth, 0, 0])
}

#[cfg(not(target_arch = "x86_64"))]
fn with_directories(call: (c_long, [u64; 6])) -> (c_long, [u64; 6]) {
    call
}
