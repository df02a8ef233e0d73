//! Stopping a thread's system calls, and those of all that it starts, until another thread answers.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_long};
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use libc::{seccomp_data, sock_filter};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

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

pub enum SyscallReply {
    /// The kernel makes the call. Its caller can still change whatever the arguments point to.
    Continue,
    Return(c_int),
    /// [`Listener::answer_with`] has ended the call.
    Sent,
}

/// What happens to the calls with one number.
pub struct Rule {
    pub number: c_long,
    condition: Option<Condition>,
    action: u32,
}

/// Each has the index of an argument, and a value.
pub enum Condition {
    Equals(usize, c_int),
    HasFlag(usize, c_int),
}

impl Rule {
    /// They wait for the listener's answer.
    pub fn stop(number: c_long) -> Self {
        Self { number, condition: None, action: libc::SECCOMP_RET_USER_NOTIF }
    }

    /// They succeed, and do nothing.
    pub fn skip(number: c_long) -> Self {
        Self { number, condition: None, action: libc::SECCOMP_RET_ERRNO }
    }

    pub fn fail(number: c_long, error: Errno) -> Self {
        let action = libc::SECCOMP_RET_ERRNO | error.raw_os_error().cast_unsigned();
        Self { number, condition: None, action }
    }

    #[must_use]
    pub fn when(self, condition: Condition) -> Self {
        Self { condition: Some(condition), ..self }
    }
}

/// The rules as a BPF program.
fn compile(rules: &[Rule]) -> io::Result<Vec<sock_filter>> {
    let instruction = |code: u32, k: u32, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |at: usize| instruction(libc::BPF_LD | libc::BPF_ABS, at as u32, 0, 0);
    let skip_unless = |test: u32, value, count| instruction(libc::BPF_JMP | test, value, 0, count);
    let end = |action| instruction(libc::BPF_RET, action, 0, 0);
    let load_number = load(offset_of!(seccomp_data, nr));
    let missing = end(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);

    let architecture = ARCHITECTURE.ok_or(io::ErrorKind::Unsupported)?;
    let mut filter = vec![
        load(offset_of!(seccomp_data, arch)),
        instruction(libc::BPF_JMP | libc::BPF_JEQ, architecture, 1, 0),
        missing,
        load_number,
        skip_unless(libc::BPF_JGE, X32, 1),
        missing,
        skip_unless(libc::BPF_JEQ, libc::SYS_io_uring_setup as u32, 1),
        missing,
    ];
    for rule in rules {
        let number = rule.number as u32;
        let (test, index, value) = match rule.condition {
            None => {
                filter.extend([skip_unless(libc::BPF_JEQ, number, 1), end(rule.action)]);
                continue;
            }
            Some(Condition::Equals(index, value)) => (libc::BPF_JEQ, index, value),
            Some(Condition::HasFlag(index, flag)) => (libc::BPF_JSET, index, flag),
        };
        filter.extend([
            skip_unless(libc::BPF_JEQ, number, 4),
            // Both architectures have an argument's lower half first.
            load(offset_of!(seccomp_data, args) + index * size_of::<u64>()),
            skip_unless(test, value.cast_unsigned(), 1),
            end(rule.action),
            load_number,
        ]);
    }
    filter.push(end(libc::SECCOMP_RET_ALLOW));
    Ok(filter)
}

impl Listener {
    /// Applies the rules to this thread's calls. The other ways to make the same calls, io_uring and
    /// the 32-bit interfaces, then seem not to exist. The thread must have set `no_new_privs`.
    pub fn install(rules: &[Rule]) -> io::Result<Self> {
        let mut filter = compile(rules)?;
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

    /// False once every thread that the rules apply to has ended.
    pub fn has_callers(&self) -> bool {
        let mut polled = [PollFd::new(&self.0, PollFlags::empty())];
        poll(&mut polled, Some(&Timespec::default())) != Ok(1)
    }

    /// Whether its thread still waits, so that the thread's id has not been given to another.
    pub fn is_waiting(&self, call: &PendingSyscall) -> bool {
        let mut id = call.id;
        // SAFETY: this request reads one `u64`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }.is_ok()
    }

    pub fn answer(&self, call: &PendingSyscall, reply: io::Result<SyscallReply>) {
        let mut response = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags: 0 };
        match reply {
            Ok(SyscallReply::Continue) => {
                response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
            }
            Ok(SyscallReply::Return(value)) => response.val = value.into(),
            Ok(SyscallReply::Sent) => return,
            Err(error) => response.error = -error.raw_os_error().unwrap_or(libc::EACCES),
        }
        // SAFETY: this request reads one `seccomp_notif_resp`. It fails only if the caller is dead.
        let _ = unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// Ends the call with a copy of `file` as its result. Returns the copy's number.
    pub fn answer_with(
        &self,
        call: &PendingSyscall,
        file: BorrowedFd,
        close_on_exec: bool,
    ) -> io::Result<RawFd> {
        self.add_descriptor(call, file, libc::SECCOMP_ADDFD_FLAG_SEND, 0, close_on_exec)
    }

    /// Puts a copy of `file` in the place of one of the caller's descriptors, as `dup2` would.
    pub fn replace_descriptor(
        &self,
        call: &PendingSyscall,
        descriptor: RawFd,
        file: BorrowedFd,
    ) -> io::Result<()> {
        self.add_descriptor(call, file, libc::SECCOMP_ADDFD_FLAG_SETFD, descriptor, true).map(drop)
    }

    fn add_descriptor(
        &self,
        call: &PendingSyscall,
        file: BorrowedFd,
        flags: libc::c_ulong,
        number: RawFd,
        close_on_exec: bool,
    ) -> io::Result<RawFd> {
        let mut addition = libc::seccomp_notif_addfd {
            id: call.id,
            flags: flags as u32,
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: number.cast_unsigned(),
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: this request reads one `seccomp_notif_addfd`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition) }
    }

    /// # Safety
    ///
    /// `T` must be the type that the request takes.
    unsafe fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<c_int> {
        // SAFETY: the argument is valid for the whole call, and of the right type.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut *argument) })
    }
}

/// `connect`, with an address of any family as its caller wrote it.
pub fn connect(socket: BorrowedFd, address: &[u8]) -> io::Result<()> {
    let length = address.len() as libc::socklen_t;
    // SAFETY: the kernel copies `length` bytes, and needs no alignment.
    checked(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), length) }).map(drop)
}
