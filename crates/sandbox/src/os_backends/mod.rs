//! Enforcing the path rules, with what the system offers.

#[cfg(target_os = "linux")]
pub(crate) mod landlock;
#[cfg(target_os = "linux")]
pub(crate) mod namespaces;
#[cfg(any(target_os = "macos", test))]
pub(crate) mod seatbelt;
#[cfg(target_os = "linux")]
pub(crate) mod syscall_guards;

use std::collections::BTreeSet;

struct ListeningPort {
    port: u16,
    /// Of its socket.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has guards"))]
    inode: u64,
}

/// The servers on this machine. Only Linux lists them.
fn tcp_servers() -> Vec<ListeningPort> {
    const LISTENING: &str = "0A";
    let tables = ["tcp", "tcp6"].map(|name| std::fs::read_to_string(format!("/proc/net/{name}")));
    let server = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, _, _, _, _, _, inode, ..] => Some(ListeningPort {
            port: u16::from_str_radix(local.rsplit(':').next()?, 16).ok()?,
            inode: inode.parse().ok()?,
        }),
        _ => None,
    };
    tables.iter().flatten().flat_map(|table| table.lines()).filter_map(server).collect()
}

pub(crate) fn listening_ports() -> BTreeSet<u16> {
    tcp_servers().iter().map(|server| server.port).collect()
}

/// Keeps what root needs to build and test in its own files, and nothing that could undo a mount or
/// reach past one. No program that it runs can gain more, and none can look into this process.
#[cfg(target_os = "linux")]
pub(crate) fn drop_privileges() -> std::io::Result<()> {
    use rustix::process::{DumpableBehavior, set_dumpable_behavior};
    use rustix::thread::{CapabilitySet, capabilities, set_capabilities, set_no_new_privs};

    let kept = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::FSETID
        | CapabilitySet::KILL
        | CapabilitySet::NET_BIND_SERVICE
        | CapabilitySet::SETGID
        | CapabilitySet::SETUID;
    let mut sets = capabilities(None)?;
    sets.effective &= kept;
    sets.permitted &= kept;
    sets.inheritable = CapabilitySet::empty();
    set_no_new_privs(true)?;
    set_capabilities(None, sets)?;
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}
