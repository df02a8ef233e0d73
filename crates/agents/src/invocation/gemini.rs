//! Starting Gemini CLI. It is left to ask about everything, and inspan answers by the mode.

use inspan_protocol::host::{Launch, PATH_DIR};
use toml_edit::{DocumentMut, Item, Table};

use super::{Confinement, Invocation, add};
use crate::project::{gemini, instructions};
use crate::shell::quoted;

/// Gemini CLI runs each command with `bash -c`. A script that bash is given by name, such as a
/// version manager's launcher, is none of the model's. The file in which a command would list its
/// background processes is outside the sandbox, and their ids mean nothing there.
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

/// With each of these it also reads any GEMINI.md above the path, wherever a symlink leads.
const READING_TOOLS: [&str; 3] = ["list_directory", "read_file", "read_many_files"];

impl Invocation<'_> {
    pub(super) fn gemini(&mut self, launch: &mut Launch) {
        launch.argv.retain(|word| word != "--acp");
        add(&mut launch.argv, "--acp --approval-mode=default");
        launch.argv.extend(self.session.model.iter().map(|model| format!("--model={model}")));
        // Its launcher would start a second copy of itself.
        launch.environment.set("GEMINI_CLI_NO_RELAUNCH", "true");

        // In a folder that it trusts it would load the folder's own settings and hooks. In any
        // other it starts no MCP server, and reads no GEMINI.md.
        let is_trusted = !self.has_gemini_config;
        launch.environment.set("GEMINI_CLI_TRUST_WORKSPACE", is_trusted.to_string());
        self.session.briefing = self.briefing();
        if !is_trusted {
            self.session.briefing += &instructions::gather(&self.projects, &["GEMINI.md"], None);
        }

        let mut rules: Vec<Table> = self.projects.iter().flat_map(gemini::rules).collect();
        self.session.runs_unasked &= !rules.iter().any(gemini::asks_about_commands);
        if let Some(sandbox) = self.sandbox {
            self.confine_gemini(launch, &sandbox);
            rules.extend(READING_TOOLS.map(gemini::ask_about));
        }
        if !rules.is_empty() {
            let mut policy = DocumentMut::new();
            policy["rule"] = Item::ArrayOfTables(rules.into_iter().collect());
            let file = self.add_file(launch, "policy.toml", policy.to_string());
            // The flag takes the place of the user's directory, unless that is named too.
            launch
                .argv
                .extend([format!("--policy={file}"), "--policy=~/.gemini/policies".to_owned()]);
        }
    }

    fn confine_gemini(&self, launch: &mut Launch, sandbox: &Confinement) {
        let bash = self.add_confining_script(launch, sandbox, &format!("{PATH_DIR}/bash"), BASH);
        // A launcher may put another bash first on `PATH`. Any bash reads this before its command.
        let hand_over = format!(
            "[ -z \"${{BASH_EXECUTION_STRING+set}}\" ] || exec {} -c \"$BASH_EXECUTION_STRING\"\n",
            quoted(&bash)
        );
        let file = self.add_file(launch, "bash-env.sh", hand_over);
        launch.environment.set("BASH_ENV", file);
        // The sandbox cannot read what a command writes to a terminal, to tell what it blocked.
        launch.environment.set("GEMINI_PTY_INFO", "child_process");
        // Its own sandbox would start it again in a container, with another bash.
        launch.environment.set("GEMINI_SANDBOX", "false");
    }
}
