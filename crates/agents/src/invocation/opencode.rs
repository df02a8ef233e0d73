//! Starting OpenCode. It asks about nothing unless it is told to, and a repository's own config
//! could undo that.

use inspan_protocol::host::Launch;
use serde_json::{Value, json};

use super::{Invocation, add};
use crate::json::items;
use crate::project::{Trust, instructions, opencode};

const ASKED_ABOUT: [&str; 8] =
    ["bash", "edit", "external_directory", "glob", "grep", "list", "read", "webfetch"];

impl Invocation<'_> {
    pub(super) fn opencode(&mut self, launch: &mut Launch, trust: &mut Trust) {
        if !launch.argv.iter().any(|word| word == "acp") {
            add(&mut launch.argv, "acp");
        }
        let given = launch.environment.get("OPENCODE_CONFIG_CONTENT");
        let given = given.and_then(|given| serde_json::from_str(given.to_str()?).ok());
        let mut config = given.filter(Value::is_object).unwrap_or_else(|| json!({}));
        if let Some(model) = &self.session.model {
            config["model"] = model.as_str().into();
        }
        let file = self.add_file(launch, "instructions.md", self.opencode_instructions());
        config["instructions"] =
            items(&config["instructions"]).cloned().chain([file.into()]).collect();
        for table in ["skills", "mcp"] {
            if !config[table].is_object() {
                config[table] = json!({});
            }
        }
        let skills = self.projects.iter().map(|project| project.worktree.join(".opencode/skills"));
        let skills = skills.map(|directory| json!(directory));
        config["skills"]["paths"] =
            items(&config["skills"]["paths"]).cloned().chain(skills).collect();
        for server in self.servers(opencode::servers, trust) {
            config["mcp"][server.name] =
                json!({"type": "local", "command": server.argv, "environment": server.env});
        }
        if let Some(sandbox) = self.sandbox {
            let body = "exec \"$confined\" bash \"$@\"\n";
            config["shell"] = self.add_confining_script(launch, &sandbox, "bash", body).into();
            // It would run these by itself, outside, on what the agent has written.
            for feature in ["formatter", "lsp", "snapshot"] {
                config[feature] = false.into();
            }
        }
        launch.environment.set("OPENCODE_CONFIG_CONTENT", config.to_string());
        launch.environment.set("OPENCODE_PERMISSION", self.opencode_permissions().to_string());
        launch.environment.set("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
    }

    /// It finds a nested file by itself, when it reads a file beside it.
    fn opencode_instructions(&self) -> String {
        let mut text = self.briefing();
        for project in &self.projects {
            text += &instructions::at_top(project, &["AGENTS.md", "CLAUDE.md"]);
            let further = opencode::further_instructions(project);
            if !further.is_empty() {
                let place = project.worktree.display();
                text +=
                    &format!("\n\nRead and follow these too, in {place}: {}", further.join(", "));
            }
        }
        text
    }

    /// The last pattern that matches counts, and `*` sorts before any other.
    fn opencode_permissions(&mut self) -> Value {
        let mut permissions: Value =
            ASKED_ABOUT.iter().map(|tool| (*tool, json!({"*": "ask"}))).collect();
        for restriction in self.projects.iter().flat_map(opencode::restrictions) {
            let opencode::Restriction { tool, pattern, is_denied } = restriction;
            if !is_denied {
                // An ask does not say which rule made it.
                self.session.runs_unasked &= tool != "bash" && tool != "*";
            } else if ["webfetch", "websearch"].contains(&tool.as_str()) || tool == "*" {
                permissions[tool] = if pattern == "*" { "deny" } else { "ask" }.into();
            } else {
                permissions[tool][pattern] = "deny".into();
            }
        }
        // This one takes no patterns.
        if permissions["webfetch"].is_object() {
            permissions["webfetch"] = "ask".into();
        }
        permissions
    }
}
