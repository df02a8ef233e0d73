//! Starting Gemini CLI. It is left to ask about everything, and inspan answers by the mode.

use inspan_protocol::host::Launch;
use toml_edit::{DocumentMut, Item, Table};

use super::{Invocation, add};
use crate::project::{gemini, instructions};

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

        let rules: Vec<Table> = self.projects.iter().flat_map(gemini::rules).collect();
        self.session.runs_unasked &= !rules.iter().any(gemini::asks_about_commands);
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
}
