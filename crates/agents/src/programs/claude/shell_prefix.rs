//! Claude Code's shell prefix: a program that is handed each command, hook and MCP server as one
//! argument. If it cannot be run, neither can they.

use std::collections::BTreeMap;

use inspan_protocol::host::LaunchRequest;
use serde_json::Value;

use crate::launch_inputs::{AgentLaunchInputs, HOOK, SandboxPaths};
use crate::shell_quoting::quoted;

pub(super) const VARIABLE: &str = "CLAUDE_CODE_SHELL_PREFIX";
const SCRIPT: &str = "shell-prefix";

/// Only hooks and servers have `CLAUDE_PROJECT_DIR`. Claude Code sets it to the settings directory,
/// so it is corrected here.
const CHOOSE_SHELL: &str = r#"
case ${CLAUDE_CODE_SHELL:-$SHELL} in
*zsh) shell=${CLAUDE_CODE_SHELL:-$SHELL} ;;
*) shell=bash ;;
esac
if [ -n "${CLAUDE_PROJECT_DIR+set}" ]; then
    CLAUDE_PROJECT_DIR=$cwd shell=/bin/sh
fi
"#;

const UNCONFINED: &str = r#"
[ ! . -ef "${0%/*}/project" ] || cd "$cwd" || exit
exec "$shell" -c "$1"
"#;

/// Only inspan's own hook and MCP servers stay outside the sandbox. A server starts in the settings
/// directory, which the agent cannot write to, and a repository's server then confines itself.
const CONFINED: &str = r#"
if [ -n "${CLAUDE_PROJECT_DIR+set}" ]; then
    [ "$1" != "$hook" ] || exec /bin/sh -c "$1"
    if [ . -ef "$files/project" ]; then
        [ -n "${CLAUDE_CODE_CHILD_SESSION+set}" ] || exec /bin/sh -c "$1"
        cd "$cwd" || exit
    fi
fi
export INSPAN_SHELL_VARIABLES="$files/variables.sh"
exec "$confined" "$shell" -c ". \"\$INSPAN_SHELL_VARIABLES\"; $1"
"#;

/// Claude Code runs this after its snapshot of the user's shell, which sets `PATH` as it is outside.
const RESTORE_PATH: &str = "export PATH=\"$INSPAN_SHELL_PATH:$PATH\"\n";

/// Sets up the shell prefix. `repository` holds the repository's trusted variables. Returns the
/// variables for the settings file, which override both the environment and the user's settings.
pub(super) fn install(
    run: &AgentLaunchInputs,
    launch: &mut LaunchRequest,
    repository: BTreeMap<String, String>,
) -> BTreeMap<String, String> {
    if let Some(sandbox) = &run.sandbox {
        return install_confined(run, launch, sandbox, &repository);
    }
    if launch.environment.get(VARIABLE).is_none() {
        let cwd = launch.cwd.clone();
        let body = format!("{CHOOSE_SHELL}{UNCONFINED}");
        let prefix = run.add_script(launch, SCRIPT, &[("cwd", &cwd)], &body);
        launch.environment.set(VARIABLE, prefix);
    }
    repository
}

/// The repository's variables are set only inside the sandbox. Outside, one could name a program to
/// run.
fn install_confined(
    run: &AgentLaunchInputs,
    launch: &mut LaunchRequest,
    sandbox: &SandboxPaths,
    repository: &BTreeMap<String, String>,
) -> BTreeMap<String, String> {
    let mut exports = String::new();
    for (name, value) in repository.iter().filter(|(name, _)| is_variable_name(name)) {
        exports += &format!("export {name}={}\n", quoted(value));
    }
    run.add_file(launch, "variables.sh", exports + "INSPAN_SHELL_PATH=$PATH\n");
    let body = format!("hook={}{CHOOSE_SHELL}{CONFINED}", quoted(HOOK));
    let variables = [
        (VARIABLE, run.add_confining_script(launch, sandbox, SCRIPT, &body)),
        ("CLAUDE_ENV_FILE", run.add_file(launch, "path.sh", RESTORE_PATH.to_owned())),
        // A command hands back its working directory in a file there.
        ("CLAUDE_CODE_TMPDIR", sandbox.tmp.display().to_string()),
        // Its git is confined, so it cannot update plugin marketplaces.
        ("CLAUDE_CODE_PLUGIN_KEEP_MARKETPLACE_ON_FAILURE", "1".to_owned()),
    ];
    for (name, value) in &variables {
        launch.environment.set(name, value);
    }
    variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Why the prefix cannot be relied on, going by the response to `get_settings`. An organisation's
/// prefix outranks inspan's.
pub(super) fn problem(response: &Value) -> Option<String> {
    const WITHOUT_SANDBOX: &str = "`inspan edit ID --no-sandbox` to be asked about each command";
    let Some(sources) = response["response"]["sources"].as_array() else {
        let error = response["error"].as_str().unwrap_or("its answer has no `sources`");
        return Some(format!(
            "Claude Code did not report its settings ({error}), so its commands might not go into \
             the sandbox. Upgrade it and retry, or use {WITHOUT_SANDBOX}."
        ));
    };
    let overrides = |source: &Value| {
        source["source"] == "policySettings" && !source["settings"]["env"][VARIABLE].is_null()
    };
    sources.iter().any(overrides).then(|| {
        format!(
            "Your organisation's settings for Claude Code set {VARIABLE}, so its commands cannot be \
             sent into the sandbox. Use another agent, or {WITHOUT_SANDBOX}."
        )
    })
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
