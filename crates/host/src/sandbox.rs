//! Confining a process with Landlock.

use std::io;

use inspan_protocol::host::Sandbox;

/// Calls `spawn` on a thread that is confined, as all that it starts then is. The host's other
/// threads stay free.
pub(crate) fn confined<T: Send>(
    sandbox: &Sandbox,
    spawn: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    let attempt = || {
        let refuse = |why| io::Error::other(format!("the sandbox cannot be enforced: {why}"));
        confine_thread(sandbox).map_err(refuse).and_then(|()| spawn())
    };
    std::thread::scope(|scope| scope.spawn(attempt).join())
        .unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))
}

#[cfg(not(target_os = "linux"))]
fn confine_thread(_: &Sandbox) -> Result<(), String> {
    Err("it needs Linux".to_owned())
}

#[cfg(target_os = "linux")]
fn confine_thread(sandbox: &Sandbox) -> Result<(), String> {
    use std::path::{Path, PathBuf};

    use inspan_sys::{faults, files};
    use landlock::{
        ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
        RulesetStatus, Scope, path_beneath_rules,
    };

    /// The first that can refuse to truncate a file.
    const NEEDED: ABI = ABI::V3;
    /// The first that can refuse to connect to a Unix socket.
    const WANTED: ABI = ABI::V9;
    const DEVICES: [&str; 7] =
        ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm"];

    /// Landlock can only allow. So all but the private paths is allowed piece by piece.
    fn public(path: PathBuf, private: &[PathBuf]) -> Vec<PathBuf> {
        if path.is_symlink() || private.contains(&path) {
            Vec::new()
        } else if private.iter().any(|it| it.starts_with(&path)) {
            files::children(&path).flat_map(|child| public(child, private)).collect()
        } else {
            vec![path]
        }
    }

    let mut writable = sandbox.writable.iter().map(|path| files::resolve(path));
    if let Some(wide) =
        writable.find(|path| sandbox.private.iter().any(|private| private.starts_with(path)))
    {
        return Err(format!("the cache {} holds inspan's own files", wide.display()));
    }
    let readable = public("/".into(), &sandbox.private).into_iter().chain(sandbox.readable.clone());
    let writable = sandbox.writable.iter().map(PathBuf::as_path).chain(DEVICES.map(Path::new));
    let restrict = || {
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(NEEDED))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::from_all(WANTED))?
            .scope(Scope::Signal)?
            .create()?
            .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(WANTED)))?
            .add_rules(path_beneath_rules(writable, AccessFs::from_all(WANTED)))?
            .restrict_self()
    };
    match restrict() {
        Ok(status)
            if status.ruleset != RulesetStatus::NotEnforced
                && faults::setting("no-landlock").is_none() =>
        {
            Ok(())
        }
        _ => Err("it needs Landlock, of Linux 6.2 or later".to_owned()),
    }
}
