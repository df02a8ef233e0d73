//! A `git` on the `PATH` of a run outside the sandbox, which gives its worktrees a stash of their own.

use std::ffi::OsStr;
use std::path::Path;

use inspan_core::Environment;
use inspan_protocol::host::LaunchFile;
use inspan_sys::{IoContext, IoError, files, process};

use crate::agent_launch_files;

const BASH_ENV: &str = ".bash_env";
/// Only a command that mentions the stash goes through inspan.
const SCRIPT: &str = r#"
case " $*" in *" stash"*)
    PATH=$path BASH_ENV= exec "$inspan" own-stash "$workspace" -- "$@"
esac
exec "$git" "$@"
"#;

pub(crate) fn install(
    environment: &mut Environment,
    workspace: &Path,
    bin: &Path,
) -> Result<(), IoError> {
    let path = environment.get("PATH").unwrap_or_default().to_owned();
    let Some(git) = files::find_program("git", Some(&path)) else { return Ok(()) };
    let inspan = process::this_program_for_others().at("find", "inspan itself")?;
    let values =
        [("git", &*git), ("inspan", &inspan), ("path", path.as_ref()), ("workspace", workspace)];
    let mut contents = "#!/bin/sh\n".to_owned();
    for (name, value) in values {
        let value = value.to_string_lossy();
        contents += &format!("{name}={}\n", shlex::try_quote(&value).unwrap_or_default());
    }
    contents += SCRIPT;
    agent_launch_files::write(
        bin,
        &[LaunchFile { path: "git".into(), contents, is_executable: true }],
    )?;
    // A login shell sets `PATH` again, and bash then reads this file.
    let quote =
        |path: &OsStr| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let mut contents = format!("[[ $PATH == {0}:* ]] || PATH={0}:$PATH\n", quote(bin.as_os_str()));
    if let Some(users) = environment.get("BASH_ENV") {
        contents = format!(". {}\n{contents}", quote(users));
    }
    agent_launch_files::write(
        bin,
        &[LaunchFile { path: BASH_ENV.into(), contents, is_executable: false }],
    )?;
    environment.set("BASH_ENV", bin.join(BASH_ENV));
    let dirs = [bin.to_owned()].into_iter().chain(std::env::split_paths(&path));
    environment.set("PATH", std::env::join_paths(dirs).unwrap_or(path));
    Ok(())
}
