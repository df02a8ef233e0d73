//! Checks the sandbox by running a confined command against decoy files and servers.

use inspan_config::Config;
use inspan_core::UserError;
use inspan_core::sandbox::{SandboxSetting, Tier};
use inspan_sandbox::ProbeResult;

use super::{CheckResult, Status, check_result};
use crate::Context;

const NAMESPACES: &str =
    "allow inspan to make user namespaces, as with an AppArmor profile or a container's settings";

pub(super) fn check(config: &Config, repo: Option<&std::path::Path>, cx: &Context) -> CheckResult {
    let switch = config.sandbox_switch(repo.as_slice());
    if switch == SandboxSetting::Off {
        let error = UserError::failure(
            "off: the config has `sandbox = false`",
            "remove that to confine agents' code",
        );
        return check_result("sandbox", Err(error), Status::Warning);
    }
    let home = &cx.client.home;
    let tried = try_sandbox(home);
    let severity = match &tried {
        Ok(trial)
            if trial.tier == Tier::Partial
                || trial.tier == Tier::Off && switch == SandboxSetting::Auto =>
        {
            Status::Warning
        }
        _ => Status::Error,
    };
    check_result("sandbox", tried.and_then(describe), severity)
}

fn try_sandbox(home: &inspan_sys::Home) -> Result<ProbeResult, UserError> {
    home.create()?;
    Ok(inspan_sandbox::try_out(home.dir())?)
}

fn describe(result: ProbeResult) -> Result<String, UserError> {
    let ProbeResult { tier, reasons, gaps, file_guard_error } = result;
    let reasons = reasons.join("; ");
    let mut found = if gaps.is_empty() {
        "a confined command could not write outside, read a hidden file, signal a process, or reach a socket or a server".to_owned()
    } else {
        format!("it does not stop {}", gaps.join(", or "))
    };
    if let Some(error) = file_guard_error {
        found += &format!(
            ". Agents other than Claude Code and Codex ask before each command, because their file \
             tools cannot be guarded: {error}"
        );
    }
    match tier {
        Tier::Full if gaps.is_empty() => Ok(format!("full: {found}")),
        Tier::Full => {
            Err(UserError::failure(format!("full, but {found}"), "report this as a bug in inspan"))
        }
        Tier::Partial if cfg!(target_os = "macos") => Ok(format!("partial: {found}")),
        Tier::Partial => {
            Err(UserError::failure(format!("partial ({reasons}): {found}"), NAMESPACES))
        }
        Tier::Off => Err(UserError::failure(
            format!("off ({reasons}): agents ask before each command"),
            NAMESPACES,
        )),
    }
}
