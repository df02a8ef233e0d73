//! The command line and variables that Claude Code is started with.

use std::path::Path;

use inspan_core::{Environment, Mode};

const FLAGS: [&str; 11] = [
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--include-partial-messages",
    "--replay-user-messages",
    "--permission-prompt-tool=stdio",
    // A headless run would trust the worktree's own settings: their hooks, and their permissions.
    "--setting-sources=user",
    "--disallowed-tools=EnterWorktree,ExitWorktree",
    "--append-system-prompt",
    "You work on one task, in a git worktree of its own. When your turn ends, what you have changed \
     is committed, checked and shown to a person. Stay on this branch and do not push. End with a \
     short summary of what you did.",
];

pub struct Invocation<'a> {
    pub mode: Mode,
    pub model: Option<&'a str>,
    pub resumes: Option<&'a str>,
    /// Where it may read unasked, and finds `CLAUDE.md` files.
    pub directories: Vec<&'a Path>,
}

impl Invocation<'_> {
    /// A resumed conversation keeps none of these, so they are given every time.
    pub fn apply(&self, argv: &mut Vec<String>, environment: &mut Environment) {
        let mode = match self.mode {
            Mode::ReadOnly | Mode::Ask => "default",
            Mode::Edit => "acceptEdits",
            Mode::Auto => "auto",
            Mode::Bypass => "bypassPermissions",
        };
        argv.extend(FLAGS.map(str::to_owned));
        argv.push(format!("--permission-mode={mode}"));
        if self.mode == Mode::ReadOnly {
            argv.push("--disallowed-tools=Edit,Write,NotebookEdit".to_owned());
        }
        argv.extend(self.model.map(|model| format!("--model={model}")));
        argv.extend(self.resumes.map(|conversation| format!("--resume={conversation}")));
        argv.extend(self.directories.iter().map(|dir| format!("--add-dir={}", dir.display())));
        environment.set("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1");
        environment.set("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS", "1");
    }
}
