//! The shell scripts through which an agent's commands reach the sandbox.

use std::path::Path;

use inspan_protocol::host::{AGENT_DIR, LaunchFile, LaunchRequest, PATH_DIR};

use super::{AgentLaunchInputs, SandboxPaths};
use crate::shell_quoting::quoted;

const WRAPPER: &str = "confined";

/// Removes these scripts from `PATH` and `BASH_ENV`, because they do not work inside the sandbox.
const REMOVE_FROM_PATH: &str = r#"
path=:$PATH:
while case $path in *":$scripts:"*) ;; *) false ;; esac; do
    path=${path%%":$scripts:"*}:${path#*":$scripts:"}
done
path=${path#:}
PATH=${path%:}
[ "$BASH_ENV" != "$files/bash-env.sh" ] || unset BASH_ENV
"#;

/// A `bash` that runs each `bash -c` in the sandbox. A script passed by name, such as a version
/// manager's launcher, is not the model's and stays outside. Gemini CLI's list of background process
/// ids is discarded: its file is outside the sandbox, where the ids mean nothing.
const BASH: &str = r#"
if [ "$1" != -c ]; then
    bash=$(command -v bash) || exit
    BASH_ENV=$files/bash-env.sh PATH=$scripts:$PATH exec "$bash" "$@"
fi
command=$2
case $command in
*_bgpids_file=*)
    command="${command%%_bgpids_file=*}_bgpids_file=/dev/null #${command#*_bgpids_file=}"
    ;;
esac
shift 2
exec "$confined" bash -c "$command" "$@"
"#;

impl AgentLaunchInputs<'_> {
    /// Adds a script that first sets `variables`. Returns the path that it will have.
    pub(crate) fn add_script(
        &self,
        launch: &mut LaunchRequest,
        name: &str,
        variables: &[(&str, &Path)],
        body: &str,
    ) -> String {
        let mut contents = "#!/bin/sh\n".to_owned();
        for (name, path) in variables {
            contents += &format!("{name}={}\n", quoted(&path.to_string_lossy()));
        }
        launch.files.push(LaunchFile {
            path: name.to_owned(),
            contents: contents + body,
            is_executable: true,
        });
        self.path_of(name).display().to_string()
    }

    /// Adds a script in which `"$confined" PROGRAM` runs a program inside the sandbox.
    pub(crate) fn add_confining_script(
        &self,
        launch: &mut LaunchRequest,
        sandbox: &SandboxPaths,
        name: &str,
        body: &str,
    ) -> String {
        let confined = sandbox.bin.join(WRAPPER);
        let scripts = self.path_of(PATH_DIR);
        let files = self.run_dir.join(AGENT_DIR);
        let cwd = launch.cwd.clone();
        let variables =
            [("confined", &*confined), ("scripts", &scripts), ("files", &files), ("cwd", &cwd)];
        self.add_script(launch, name, &variables, &format!("{REMOVE_FROM_PATH}{body}"))
    }

    /// Adds the scripts that every confined agent needs. The git that an agent runs by itself is
    /// confined too, because a repository that its commands created could name programs for git to
    /// run.
    pub(crate) fn add_common_scripts(&self, launch: &mut LaunchRequest, sandbox: &SandboxPaths) {
        self.add_confining_script(launch, sandbox, WRAPPER, "exec \"$confined\" \"$@\"\n");
        self.add_confining_script(
            launch,
            sandbox,
            &format!("{PATH_DIR}/git"),
            "exec \"$confined\" git \"$@\"\n",
        );
    }

    /// For an agent that runs its commands with `bash -c`.
    pub(crate) fn redirect_bash(&self, launch: &mut LaunchRequest, sandbox: &SandboxPaths) {
        let bash = self.add_confining_script(launch, sandbox, &format!("{PATH_DIR}/bash"), BASH);
        // The agent may name another bash, or find it first. Any bash reads this before its command.
        let redirect = format!(
            "[ -z \"${{BASH_EXECUTION_STRING+set}}\" ] || exec {} -c \"$BASH_EXECUTION_STRING\"\n",
            quoted(&bash)
        );
        let file = self.add_file(launch, "bash-env.sh", redirect);
        launch.environment.set("BASH_ENV", file);
        // It does not in POSIX mode, nor as a top-level shell whose input is a socket.
        launch.environment.set("SHLVL", "2");
        for name in ["POSIXLY_CORRECT", "POSIX_PEDANTIC", "SHELLOPTS"] {
            launch.environment.remove(name);
        }
    }

    /// The program that runs another inside the sandbox, if there is one.
    pub(crate) fn wrapper(&self) -> Option<String> {
        self.sandbox.map(|_| self.path_of(WRAPPER).display().to_string())
    }
}
