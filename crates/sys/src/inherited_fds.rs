//! The descriptors that a process starts with.
#![allow(unsafe_code)]

use std::os::fd::{BorrowedFd, RawFd};

use rustix::io::{FdFlags, fcntl_setfd};

/// Stops the descriptors that this process inherited from passing on to its children. A daemon
/// that held its parent's pipe or lock would hang whoever waits for that.
///
/// Call it while the process has one thread.
pub fn inherit_nothing() {
    let Ok(entries) = std::fs::read_dir("/dev/fd") else { return };
    let numbers = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    for number in numbers.filter(|number: &RawFd| *number > 2) {
        // SAFETY: the number was just listed as open, and no other thread can close it.
        let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
        // A descriptor that refuses the flag is no reason not to start.
        let _ = fcntl_setfd(descriptor, FdFlags::CLOEXEC);
    }
}
