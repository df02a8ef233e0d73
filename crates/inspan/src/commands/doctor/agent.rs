//! Checks whether an agent is installed and logged in.

use std::process::{Output, Stdio};
use std::time::Duration;

use inspan_config::Profile;
use inspan_core::{Program, Refusal, text};
use inspan_sys::files;

use super::Checked;
use crate::Context;

const TIMEOUT: Duration = Duration::from_secs(20);

pub(super) async fn check(profile: &Profile, cx: &Context) -> Checked {
    let found = installation(profile, cx).await?;
    Ok(match profile.agent.why_unconfined() {
        Some(reason) => format!("{found}; its commands are not confined: {reason}"),
        None => format!("{found}; its commands can be confined"),
    })
}

async fn installation(profile: &Profile, cx: &Context) -> Checked {
    let name = &profile.command[0];
    let Some(program) = files::find_program(name, cx.client.environment.get("PATH")) else {
        let remedy = match profile.agent.program {
            Some(known) => format!("to use it: npm install -g {}", package(known)),
            None => "fix its `command` in the config".to_owned(),
        };
        return Err(Refusal::failure(format!("`{name}` was not found"), remedy));
    };
    let Some(known) = profile.agent.program else { return Ok(program.display().to_string()) };
    let version = run_agent(profile, &["--version"], cx).await.ok_or_else(|| {
        Refusal::failure(format!("`{name} --version` failed"), "install it again")
    })?;
    let printed = if version.stdout.is_empty() { version.stderr } else { version.stdout };
    let version = text::subject(&String::from_utf8_lossy(&printed));
    let (status, remedy) = match known {
        Program::Claude => {
            (["auth", "status"], "run `claude auth login`, or set ANTHROPIC_API_KEY")
        }
        Program::Codex => {
            (["login", "status"], "run `codex login`, unless its provider needs none")
        }
        _ => return Ok(format!("{version}; it cannot report whether it is logged in")),
    };
    match run_agent(profile, &status, cx).await {
        Some(_) => Ok(format!("{version}, logged in")),
        None => Err(Refusal::failure(format!("{version}, not logged in"), remedy)),
    }
}

fn package(program: Program) -> &'static str {
    match program {
        Program::Claude => "@anthropic-ai/claude-code",
        Program::Codex => "@openai/codex",
        Program::Gemini => "@google/gemini-cli",
        Program::OpenCode => "opencode-ai",
        Program::Pi => "@mariozechner/pi-coding-agent",
    }
}

/// The agent's output, if it succeeds within the timeout.
async fn run_agent(profile: &Profile, args: &[&str], cx: &Context) -> Option<Output> {
    let mut command = tokio::process::Command::new(&profile.command[0]);
    command.args(&profile.command[1..]).args(args).stdin(Stdio::null()).kill_on_drop(true);
    command.current_dir("/").env_clear().envs(cx.client.environment.clone().inheritable().iter());
    command.envs(&profile.env);
    let output = tokio::time::timeout(TIMEOUT, command.output()).await.ok()?.ok()?;
    output.status.success().then_some(output)
}
