//! Stopping a thread's system calls, and those of all that it starts, until another thread answers.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_long};
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use libc::{seccomp_data, sock_filter};

use crate::namespace_syscalls::checked;

/// The kernel's `AUDIT_ARCH_*` for this program.
const ARCHITECTURE: Option<u32> = cfg_select! {
    target_arch = "x86_64" => { Some(0xC000_003E) }
    target_arch = "aarch64" => { Some(0xC000_00B7) }
    _ => { None }
};
/// The calls of the x32 interface have this bit set.
const X32: u32 = 0x4000_0000;

pub struct Listener(OwnedFd);

/// A system call that waits for its answer.
pub struct PendingSyscall {
    id: u64,
    pub thread: u32,
    pub number: c_long,
    pub arguments: [u64; 6],
}

pub enum SyscallReply<'a> {
    /// The kernel makes the call. Its caller can still change whatever the arguments point to.
    Continue,
    Succeed,
    Fail(io::Error),
    /// The call returns a copy of this descriptor.
    Descriptor {
        file: BorrowedFd<'a>,
        close_on_exec: bool,
    },
}

impl Listener {
    /// Stops this thread's calls with these numbers. The other ways to make the same calls, io_uring
    /// and the 32-bit interfaces, then seem not to exist. The thread must have set `no_new_privs`.
    pub fn intercept(numbers: &[c_long]) -> io::Result<Self> {
        let instruction = |code: u32, k: u32, jt, jf| sock_filter { code: code as u16, jt, jf, k };
        let load = |at: usize| instruction(libc::BPF_LD | libc::BPF_ABS, at as u32, 0, 0);
        let if_true = |test: u32, value| instruction(libc::BPF_JMP | test, value, 0, 1);
        let if_false = |test: u32, value| instruction(libc::BPF_JMP | test, value, 1, 0);
        let end = |action| instruction(libc::BPF_RET, action, 0, 0);
        let missing = end(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);

        let mut filter = vec![
            load(offset_of!(seccomp_data, arch)),
            if_false(libc::BPF_JEQ, ARCHITECTURE.ok_or(io::ErrorKind::Unsupported)?),
            missing,
            load(offset_of!(seccomp_data, nr)),
            if_true(libc::BPF_JGE, X32),
            missing,
            if_true(libc::BPF_JEQ, libc::SYS_io_uring_setup as u32),
            missing,
        ];
        for number in numbers {
            filter.push(if_true(libc::BPF_JEQ, *number as u32));
            filter.push(end(libc::SECCOMP_RET_USER_NOTIF));
        }
        filter.push(end(libc::SECCOMP_RET_ALLOW));

        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // A call that has been received must not be restarted by a signal, as it may have been made.
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let operation = libc::SECCOMP_SET_MODE_FILTER;
        // SAFETY: the program and its instructions outlive the call, which returns a new descriptor.
        unsafe {
            let listener = libc::syscall(libc::SYS_seccomp, operation, flags, &raw const program);
            Ok(Self(OwnedFd::from_raw_fd(checked(listener)? as c_int)))
        }
    }

    /// Waits for a call. It fails with `NotFound` if the caller was killed meanwhile.
    pub fn receive(&self) -> io::Result<PendingSyscall> {
        let data = seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: this request writes one `seccomp_notif`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) }?;
        let libc::seccomp_notif { id, pid, data, .. } = call;
        Ok(PendingSyscall { id, thread: pid, number: data.nr.into(), arguments: data.args })
    }

    /// Whether its thread still waits, so that the thread's id has not been given to another.
    pub fn is_waiting(&self, call: &PendingSyscall) -> bool {
        let mut id = call.id;
        // SAFETY: this request reads one `u64`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }.is_ok()
    }

    pub fn answer(&self, call: &PendingSyscall, answer: SyscallReply) {
        let mut response = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags: 0 };
        match answer {
            SyscallReply::Continue => {
                response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32
            }
            SyscallReply::Succeed => {}
            SyscallReply::Fail(error) => {
                response.error = -error.raw_os_error().unwrap_or(libc::EACCES)
            }
            SyscallReply::Descriptor { file, close_on_exec } => {
                let mut addition = libc::seccomp_notif_addfd {
                    id: call.id,
                    flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
                    srcfd: file.as_raw_fd().cast_unsigned(),
                    newfd: 0,
                    newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
                };
                // SAFETY: this request reads one `seccomp_notif_addfd`.
                let added = unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition) };
                return added.unwrap_or_else(|error| self.answer(call, SyscallReply::Fail(error)));
            }
        }
        // SAFETY: this request reads one `seccomp_notif_resp`. It fails only if the caller is dead.
        let _ = unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// # Safety
    ///
    /// `T` must be the type that the request takes.
    unsafe fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
        // SAFETY: the argument is valid for the whole call, and of the right type.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut *argument) }).map(drop)
    }
}

/// `connect`, with an address of any family as its caller wrote it.
pub fn connect(socket: BorrowedFd, address: &[u8]) -> io::Result<()> {
    let length = address.len() as libc::socklen_t;
    // SAFETY: the kernel copies `length` bytes, and needs no alignment.
    checked(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), length) }).map(drop)
}
