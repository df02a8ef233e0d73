//! The partial tier on Linux, for machines that forbid namespaces.

use std::fs;
use std::path::{Path, PathBuf};

use inspan_core::sandbox::SandboxSpec;
use inspan_sys::{faults, files};
use landlock::{
    ABI, Access as _, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};

use super::socket_guard::UnixSocketRules;
use crate::path_rules::{Access, PathRules};
use crate::{Error, SandboxDir};

/// The first that can refuse to truncate a file.
const NEEDED: ABI = ABI::V3;
/// The first that can refuse to connect to a Unix socket.
const WANTED: ABI = ABI::V9;
const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm"];
const SOURCES: [&str; 2] = ["/dev/random", "/dev/urandom"];

/// Confines this thread, and all that it starts. `ports` are those that commands may connect to.
/// If this kernel's Landlock leaves Unix sockets open, it returns a guard for them.
pub(crate) fn apply(
    path_rules: &PathRules,
    spec: &SandboxSpec,
    dir: &SandboxDir,
    ports: &[u16],
) -> Result<Option<UnixSocketRules>, Error> {
    let mut readable = pieces(Path::new("/"), path_rules);
    let mut writable: Vec<PathBuf> = DEVICES.map(PathBuf::from).into();
    for (path, access) in &path_rules.entries {
        match access {
            Access::Read => readable.extend(pieces(path, path_rules)),
            // The link to its repository cannot be kept from a command that may write beside it.
            Access::Write if spec.repos.iter().any(|repo| repo.worktree == *path) => {
                writable.push(path.clone())
            }
            Access::Write => writable.extend(pieces(path, path_rules)),
            _ => {}
        }
    }
    readable.retain(|path| path != Path::new("/dev"));
    readable.extend(SOURCES.map(PathBuf::from));
    let sockets: Vec<PathBuf> = spec.settings.paths.iter().cloned().chain([dir.public()]).collect();
    let ports = ports.iter().copied().chain(unused_ports());
    // Tests use this to stand for Linux 6.7 to 6.11.
    let is_old = faults::setting("old-landlock").is_some();
    let wanted = if is_old { NEEDED } else { WANTED };
    let restrict = || {
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(NEEDED))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::from_all(wanted))?
            .handle_access(AccessNet::ConnectTcp)?;
        if !is_old {
            ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
        }
        let sockets = sockets.iter().filter(|_| !is_old);
        ruleset
            .create()?
            .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(wanted)))?
            .add_rules(path_beneath_rules(&writable, AccessFs::from_all(wanted)))?
            .add_rules(path_beneath_rules(sockets, AccessFs::ResolveUnix))?
            .add_rules(
                ports.map(|port| Ok::<_, RulesetError>(NetPort::new(port, AccessNet::ConnectTcp))),
            )?
            .restrict_self()
    };
    let status = faults::setting("no-landlock").is_none().then(restrict).and_then(Result::ok);
    match status.map(|status| status.ruleset) {
        None | Some(RulesetStatus::NotEnforced) => Err(Error::Unsupported(
            "this kernel has no Landlock, or is older than Linux 6.2".to_owned(),
        )),
        Some(RulesetStatus::FullyEnforced) if !is_old => Ok(None),
        Some(_) => Ok(UnixSocketRules::new(writable.into_iter().chain(sockets))),
    }
}

/// Landlock can only allow. So a directory with something hidden in it is allowed piece by piece.
fn pieces(path: &Path, path_rules: &PathRules) -> Vec<PathBuf> {
    let mut below = path_rules
        .entries
        .range(path.to_owned()..)
        .take_while(|(entry, _)| entry.starts_with(path));
    let access = path_rules.access_to(path);
    if !below.any(|(_, inner)| inner != access && *inner != Access::Write) {
        return vec![path.to_owned()];
    }
    let children = files::children(path)
        .filter(|child| !child.is_symlink() && !path_rules.entries.contains_key(child));
    children.flat_map(|child| pieces(&child, path_rules)).collect()
}

/// Landlock knows a connection only by its port. A test's own server gets one of those that the
/// kernel gives out, so these are allowed, but for the ones on which a server already listens.
fn unused_ports() -> impl Iterator<Item = u16> {
    let range = fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    let mut ends = range.split_whitespace().filter_map(|number| number.parse::<u16>().ok());
    let (first, last) = ends.next().zip(ends.next()).unwrap_or((32_768, 60_999));
    let taken = super::listening_ports();
    (first..=last).filter(move |port| !taken.contains(port))
}
