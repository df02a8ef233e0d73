//! The partial tier on Linux, for machines that forbid namespaces.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use inspan_sys::{faults, files};
use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus, Scope, path_beneath_rules,
};

use super::syscall_guards::{
    BunParentDirWorkaround, DotGitGuard, MetadataGuard, NetworkGuard, SignalGuard, SyscallGuard,
};
use crate::Error;
use crate::ipc_protocol::StartRequest;
use crate::path_rules::{Access, PathRules};

/// The first that can refuse to truncate a file.
const NEEDED: ABI = ABI::V3;
/// The first that can refuse to connect to a Unix socket.
const WANTED: ABI = ABI::V9;
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx"];
const DEVICE_DIRS: [&str; 2] = ["/dev/pts", "/dev/shm"];
const SOURCES: [&str; 2] = ["/dev/random", "/dev/urandom"];

/// Confines this thread, and all that it starts. `ports` are those that commands may connect to.
/// Returns the guards for what Landlock leaves open.
pub(crate) fn apply(
    start: &StartRequest,
    path_rules: &PathRules,
    ports: Vec<u16>,
) -> Result<Vec<Box<dyn SyscallGuard>>, Error> {
    let StartRequest { spec, dir, forwarded, .. } = start;
    let mut readable = pieces(Path::new("/"), path_rules);
    let mut writable: Vec<PathBuf> = DEVICE_DIRS.map(PathBuf::from).into();
    for (path, access) in &path_rules.entries {
        match access {
            Access::Read => readable.extend(pieces(path, path_rules)),
            // Landlock cannot keep `.git` from a command that may write beside it. A guard does.
            Access::Write if spec.repos.iter().any(|repo| repo.worktree == *path) => {
                writable.push(path.clone())
            }
            Access::Write => writable.extend(pieces(path, path_rules)),
            _ => {}
        }
    }
    readable.retain(|path| path != Path::new("/dev"));
    readable.extend(SOURCES.map(PathBuf::from));
    let sockets = [&spec.settings.paths[..], &[dir.public()], &writable].concat();

    let listable = listable(start, path_rules);
    let can_list = [&listable[..], &readable, &writable].concat();
    let parents = BunParentDirWorkaround::new(&writable, &can_list, &dir.public().join("empty"))?;
    let dot_gits = DotGitGuard::new(path_rules);

    // Tests use this to stand for Linux 6.2.
    let is_old = faults::setting("old-landlock").is_some();
    let wanted = if is_old { NEEDED } else { WANTED };
    let required = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let scopes = Scope::Signal | Scope::AbstractUnixSocket;
    let has_scopes = !is_old && required().scope(scopes).is_ok();
    let restrict = || {
        let mut ruleset = required()
            .handle_access(AccessFs::from_all(NEEDED))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::from_all(wanted))?;
        if has_scopes {
            ruleset = ruleset.scope(scopes)?;
        }
        ruleset
            .create()?
            .add_rules(path_beneath_rules(listable, AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(wanted)))?
            .add_rules(path_beneath_rules(DEVICES, AccessFs::from_all(wanted)))?
            .add_rules(path_beneath_rules(&writable, AccessFs::from_all(wanted)))?
            .add_rules(path_beneath_rules(
                sockets.iter().filter(|_| !is_old),
                AccessFs::ResolveUnix,
            ))?
            .restrict_self()
    };
    let status = faults::setting("no-landlock").is_none().then(restrict).and_then(Result::ok);
    if status.is_none_or(|status| status.ruleset == RulesetStatus::NotEnforced) {
        return Err(Error::Unsupported(
            "this kernel has no Landlock, or is older than Linux 6.2".to_owned(),
        ));
    }
    let mut guards: Vec<Box<dyn SyscallGuard>> = vec![
        Box::new(parents),
        Box::new(dot_gits),
        Box::new(MetadataGuard { writable }),
        Box::new(NetworkGuard::new(forwarded, ports, &sockets)),
    ];
    if !has_scopes {
        guards.push(Box::new(SignalGuard));
    }
    Ok(guards)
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

/// The directories that can be listed although not all in them can be read: those that hide only
/// files, the system's, the workspace, and those that the user has opened.
fn listable(start: &StartRequest, path_rules: &PathRules) -> Vec<PathBuf> {
    let StartRequest { spec, environment, .. } = start;
    let home = environment.path("HOME").map(files::resolve);
    let hidden = path_rules.entries.iter().filter(|(_, access)| **access == Access::Hidden);
    let hidden_dirs = hidden.map(|(path, _)| path).filter(|path| path.is_dir());
    // Elsewhere a hidden file is a tool's login, whose name tells nothing.
    let hidden_dirs = Vec::from_iter(hidden_dirs.chain(&home));
    let parents = path_rules.entries.keys().flat_map(|path| path.ancestors().skip(1));
    let hides_only_files = |dir: &&Path| {
        *path_rules.access_to(dir) == Access::Read
            && !hidden_dirs.iter().any(|hidden| hidden.starts_with(dir))
    };
    let parents = BTreeSet::from_iter(parents).into_iter().filter(hides_only_files);
    let others = ["/dev".into(), "/etc".into(), spec.workspace.clone()].into_iter();
    let others = others.chain(spec.settings.paths.clone()).filter(|path| path.is_dir());
    parents.map(Path::to_owned).chain(others).collect()
}
