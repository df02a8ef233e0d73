//! Gemini CLI. It is set to ask about everything, and inspan answers according to the mode.

mod project;

use inspan_core::{Mode, ProgramInfo};
use inspan_protocol::host::{Launch, PATH_DIR};
use toml_edit::{DocumentMut, Item, Table};

use crate::flags::{Flag, Flags, PermissionFlag};
use crate::invocation::{Confinement, Invocation, push_words};
use crate::program::Program;
use crate::project::{Startup, Trust, instructions};
use crate::shell::quoted;

pub(super) const PROGRAM: Program = Program {
    info: ProgramInfo { name: "gemini", reports_cost: false, ..Program::DEFAULT.info },
    title: "Gemini CLI",
    npm_package: "@google/gemini-cli",
    flags: Flags {
        harmless: "acp d debug e experimentalacp extensions includedirectories m model",
        permission: permission_flag,
        ..Flags::DEFAULT
    },
    prepare,
    project_files: &[".gemini/policies/", ".gemini/settings.json", "**/GEMINI.md"],
    worktree_config: &[".gemini", ".env"],
    nested_instructions: &["GEMINI.md"],
    startup: Startup { instructions: &["GEMINI.md"], ..Startup::NOTHING },
    ..Program::DEFAULT
};

/// A `bash` that runs commands in the sandbox. Gemini CLI runs each with `bash -c`; a script passed
/// by name, such as a version manager's launcher, is not the model's and stays outside. The list of
/// background process ids is discarded: its file is outside the sandbox, where the ids mean
/// nothing.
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

/// These tools also read any GEMINI.md above the path, even through a symlink.
const READING_TOOLS: [&str; 3] = ["list_directory", "read_file", "read_many_files"];

fn prepare(run: &mut Invocation, launch: &mut Launch, _: &mut Trust) {
    launch.argv.retain(|word| word != "--acp");
    push_words(&mut launch.argv, "--acp --approval-mode=default");
    launch.argv.extend(run.session.model.iter().map(|model| format!("--model={model}")));
    // Its launcher would start a second copy of itself.
    launch.environment.set("GEMINI_CLI_NO_RELAUNCH", "true");

    // In a trusted folder it would load the folder's own settings and hooks. In an untrusted one it
    // starts no MCP server and reads no GEMINI.md.
    let is_trusted = !run.has_worktree_config;
    launch.environment.set("GEMINI_CLI_TRUST_WORKSPACE", is_trusted.to_string());
    run.session.system_prompt = run.system_prompt();
    if !is_trusted {
        run.session.system_prompt +=
            &instructions::concatenate(&run.projects, &["GEMINI.md"], None);
    }

    let mut rules: Vec<Table> = run.projects.iter().flat_map(project::rules).collect();
    run.session.runs_unasked &= !rules.iter().any(project::asks_about_commands);
    if let Some(sandbox) = run.sandbox {
        confine(run, launch, &sandbox);
        rules.extend(READING_TOOLS.map(project::ask_about));
    }
    if !rules.is_empty() {
        let mut policy = DocumentMut::new();
        policy["rule"] = Item::ArrayOfTables(rules.into_iter().collect());
        let file = run.add_file(launch, "policy.toml", policy.to_string());
        // The flag replaces the user's policy directory unless that is named too.
        launch.argv.extend([format!("--policy={file}"), "--policy=~/.gemini/policies".to_owned()]);
    }
}

fn confine(run: &Invocation, launch: &mut Launch, sandbox: &Confinement) {
    let bash = run.add_confining_script(launch, sandbox, &format!("{PATH_DIR}/bash"), BASH);
    // A launcher may put another bash first on `PATH`. Any bash reads this before its command.
    let redirect = format!(
        "[ -z \"${{BASH_EXECUTION_STRING+set}}\" ] || exec {} -c \"$BASH_EXECUTION_STRING\"\n",
        quoted(&bash)
    );
    let file = run.add_file(launch, "bash-env.sh", redirect);
    launch.environment.set("BASH_ENV", file);
    // The sandbox needs a command's output to explain a block, and cannot read it from a terminal.
    launch.environment.set("GEMINI_PTY_INFO", "child_process");
    // Its own sandbox would start it again in a container, with another bash.
    launch.environment.set("GEMINI_SANDBOX", "false");
}

/// `-y` is `--yolo`, and may be combined with other short flags, as in `-dy`.
fn permission_flag(flag: &Flag) -> Option<PermissionFlag> {
    let letters = flag.word.strip_prefix('-')?.trim_end_matches("=true");
    if !letters.contains('y') || !letters.chars().all(|letter| "dsy".contains(letter)) {
        return None;
    }
    let remainder = Some(flag.word.replace('y', "")).filter(|others| others != "-");
    Some(PermissionFlag { remainder, ..PermissionFlag::switch(Some(Mode::Bypass)) })
}
