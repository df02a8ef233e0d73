//! Checks whether an agent is installed, logged in and of a tested version.

use std::process::{Output, Stdio};
use std::time::Duration;

use inspan_agents::{LoginCheck, TestedRelease};
use inspan_config::Profile;
use inspan_core::agent::AgentKind;
use inspan_core::{UserError, text};
use inspan_sys::files;
use semver::{Version, VersionReq};

use super::DetailOrError;
use crate::Context;

const TIMEOUT: Duration = Duration::from_secs(20);

/// The outer error says why the agent cannot work. The inner one says why it may not.
pub(super) async fn check(profile: &Profile, cx: &Context) -> Result<DetailOrError, UserError> {
    let found = installation(profile, cx).await?;
    let overrides = inspan_host::sandbox_overrides();
    let overridden = inspan_agents::sandbox_override_of(&profile.agent, &overrides)
        .map(|setting| format!("this machine's managed settings set {setting}"));
    let detail = match overridden.as_deref().or(profile.agent.why_unconfined()) {
        Some(condition) if profile.agent.kind == AgentKind::Command => {
            format!("{found}; {condition}")
        }
        Some(reason) => format!("{found}; its commands are not confined: {reason}"),
        None => format!("{found}; its commands can be confined"),
    };
    let Some(known) = inspan_agents::program_of(&profile.agent) else { return Ok(Ok(detail)) };
    Ok(match known.tested {
        Some(TestedRelease { version, .. }) if is_tested(&found, version) => Ok(detail),
        Some(TestedRelease { npm_package, version }) => Err(UserError::failure(
            format!("{detail}; inspan is tested only with {version} and its later patches"),
            format!("if it misbehaves: npm install -g {npm_package}@{version}"),
        )),
        None => Err(UserError::failure(
            format!("{detail}; inspan has never been tested with {}", known.title),
            "watch its first task with `inspan attach`",
        )),
    })
}

/// Whether the first version in `text` is `tested`, or a later patch of it.
fn is_tested(text: &str, tested: &str) -> bool {
    let mut words = text.split([' ', ',', ';']).map(|word| word.trim_matches(['v', '.']));
    let found = words.find_map(|word| Version::parse(word).ok());
    let range = VersionReq::parse(&format!("~{tested}")).ok();
    found.zip(range).is_some_and(|(found, range)| range.matches(&found))
}

async fn installation(profile: &Profile, cx: &Context) -> DetailOrError {
    let name = &profile.command[0];
    let known = inspan_agents::program_of(&profile.agent);
    let Some(program) = files::find_program(name, cx.client.environment.get("PATH")) else {
        let remedy = match known.map(|known| (known.title, known.tested)) {
            Some((_, Some(release))) => {
                format!("to use it: npm install -g {}", release.npm_package)
            }
            Some((title, None)) => format!("to use it: install {title}'s CLI"),
            None => "fix its `command` in the config".to_owned(),
        };
        return Err(UserError::failure(format!("`{name}` was not found"), remedy));
    };
    let Some(known) = known else { return Ok(program.display().to_string()) };
    let version = run_agent(profile, &["--version"], cx).await.ok_or_else(|| {
        UserError::failure(format!("`{name} --version` failed"), "install it again")
    })?;
    let printed = if version.stdout.is_empty() { version.stderr } else { version.stdout };
    let version = text::subject(&String::from_utf8_lossy(&printed));
    let Some(LoginCheck { args, remedy }) = known.login_check else {
        return Ok(format!("{version}; it cannot report whether it is logged in"));
    };
    match run_agent(profile, args, cx).await {
        Some(_) => Ok(format!("{version}, logged in")),
        None => Err(UserError::failure(format!("{version}, not logged in"), remedy)),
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
